package parley_test

import (
	"testing"
	"time"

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

func TestSoleMethodThatWaitsForAPersonIsAnAuthError(t *testing.T) {
	t.Parallel()
	rt := parleytest.NewRuntime(t, &parley.Options{InProcess: true, Limits: parley.Limits{Startup: 2 * time.Second}})
	_, err := rt.Start(t.Context(), script{
		"initialize":   func(x *exchange) { x.reply(soleMethod) },
		"authenticate": func(*exchange) {},
		"session/new": func(x *exchange) {
			x.send(`"id":%s,"error":{"code":-32000,"message":"Authentication required"}`, x.ID)
		},
	}.spec(t))
	wantCode(t, err, fault.Auth)
}
