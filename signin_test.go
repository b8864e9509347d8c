package parley_test

import (
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/parleytest"
)

const soleMethod = `{"protocolVersion":1,"authMethods":[{"id":"login","name":"Log in"}]}`

func TestRequireCredentialRefusesAnAgentWithOneMethod(t *testing.T) {
	rt := parleytest.NewRuntime(t, &parley.Options{InProcess: true, RequireCredential: true})
	_, err := rt.Start(t.Context(), script{"initialize": func(x *exchange) { x.reply(soleMethod) }}.spec(t))
	wantCode(t, err, fault.Auth)
}
