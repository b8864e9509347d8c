package parley_test

import (
	"sync/atomic"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

func TestTurnCheckComesAfterARelaunch(t *testing.T) {
	var launches atomic.Int32
	s := ensure(t, inProcess(t), trustingGemini(t, `"command":"db"`, func() { launches.Add(1) }))
	before := launches.Load()
	_, err := s.Run(t.Context(), parley.Text("go"), &parley.TurnOptions{Permissions: permission.DenyAll, Check: func() error {
		if launches.Load() > before {
			return fault.New(fault.Forbidden, "revoked")
		}
		return nil
	}})
	want(t, launches.Load(), before+1)
	wantCode(t, err, fault.Forbidden)
}
