package web

import (
	"bufio"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
	"github.com/parley-acp/parley/fault"
	"github.com/parley-acp/parley/permission"
)

func TestEveryRouteNeedsTheToken(t *testing.T) {
	c := serve(t, Options{})
	for _, r := range routes() {
		c.refuses(401, unauthorized, r.method, strings.NewReplacer("{", "", "}", "").Replace(r.path), "", "Authorization", "")
	}
	for _, header := range []string{"Bearer", "Bearer " + c.token[1:], "Bearer " + c.token + "A", "Basic " + c.token, c.token} {
		c.refuses(401, unauthorized, "GET", "/v1/sessions?token="+c.token, "", "Authorization", header)
	}
	status, _ := c.raw("GET", "/v1/sessions", "", "Authorization", "bearer "+c.token)
	equal(c, "the scheme in lower case", status, 200)
}

func TestHostAndOrigin(t *testing.T) {
	c := serve(t, Options{Hosts: []string{"parley.test"}})
	for _, path := range []string{"/", "/v1/sessions"} {
		for _, host := range []string{"other.test", "localhost.other.test", "127.0.0.1.other.test", "192.0.2.1"} {
			c.refuses(403, fault.Forbidden, "GET", path, "", "Host", host)
		}
		for _, origin := range []string{"http://other.test", "null", "http://127.0.0.1:1", c.base + ".other.test"} {
			c.refuses(403, fault.Forbidden, "GET", path, "", "Origin", origin)
		}
		for _, host := range []string{"localhost:9", "[::1]:9", "PARLEY.test"} {
			status, _ := c.raw("GET", path, "", "Host", host, "Origin", "https://"+host)
			equal(c, host, status, 200)
		}
	}
}

func (c *client) dial() net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.base, "http://"))
	c.must(err)
	c.Cleanup(func() { conn.Close() })
	return conn
}

func (c *client) statusOn(conn net.Conn, request string) int {
	go fmt.Fprint(conn, request)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	c.must(err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestBodiesAndHeadersAreBounded(t *testing.T) {
	c := serve(t, Options{})
	head := "POST /v1/sessions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + c.token + "\r\n"
	equal(c, "announced", c.statusOn(c.dial(), head+"Content-Length: 9999999999\r\n\r\n"), 413)
	equal(c, "chunked", c.statusOn(c.dial(), head+"Transfer-Encoding: chunked\r\n\r\n100001\r\n"+strings.Repeat(" ", bodyLimit+1)+"\r\n0\r\n\r\n"), 413)
	equal(c, "header", c.statusOn(c.dial(), head+"X: "+strings.Repeat("x", 2*headerLimit)+"\r\n\r\n"), 431)
	equal(c, "a long prompt", c.result(c.start(c.session(), "/say ok\n#"+strings.Repeat("x", 2*bodyLimit), "")).Text, "ok")
}

func TestConnectionsAreBounded(t *testing.T) {
	c := serve(t, Options{Connections: 2})
	const request = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"
	admit := func() net.Conn {
		for c.ctx.Err() == nil {
			conn := c.dial()
			fmt.Fprint(conn, request)
			if line, _ := bufio.NewReader(conn).ReadString('\n'); strings.Contains(line, "200") {
				return conn
			}
			conn.Close()
		}
		t.Fatal("no connection was admitted")
		return nil
	}
	first, _ := admit(), admit()
	equal(c, "one too many", c.statusOn(c.dial(), ""), 503)
	first.Close()
	admit()
}

func TestNoCallerExceedsTheServersPermissions(t *testing.T) {
	for name, policy := range map[string]permission.Policy{
		"a mode": {Mode: permission.ModeApproveReads, Ceiling: permission.ModeApproveReads},
		"a rule": {AutoDeny: []string{"edit"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := serve(t, Options{Defaults: parley.Spec{Permissions: policy}})
			session := c.session()
			equal(c, "a write", c.result(c.start(session, "/write a.txt", "")).Err.Code, fault.PermissionDenied)
			if policy.Ceiling != "" {
				c.refuses(403, fault.Forbidden, "POST", session+"/turns", `{"prompt":"/write a.txt","permissions":"approve-all"}`)
			} else {
				equal(c, "a wider mode", c.result(c.start(session, "/write a.txt", `,"permissions":"approve-all"`)).Err.Code, fault.PermissionDenied)
			}
			c.refuses(403, fault.Forbidden, "PUT", session+"/settings/mode", `{"value":"auto"}`)
			c.refuses(403, fault.Forbidden, "PUT", session+"/settings/MODE", `{"value":"auto"}`)
			c.refuses(403, fault.Forbidden, "POST", "/v1/sessions", `{"agent":"sim","mode":"auto"}`)
			c.do("PUT", session+"/settings/model", `{"value":"sim-large"}`)

			c.refuses(403, fault.Forbidden, "POST", "/v1/sessions/"+fetch[openedSession](c, "POST", "/v1/sessions", `{"agent":"own"}`).ID+"/turns", `{"prompt":"/logout"}`)

			// Another client, with no limit, opens ways round it.
			other, err := c.server.options.Runtime.Get(c.ctx, filepath.Base(session), parley.Spec{Permissions: permission.Policy{NonInteractive: permission.FallbackWait}})
			c.must(err)
			turn, err := other.Start(c.ctx, parley.Text("/write a.txt"), nil)
			c.must(err)
			approval := c.asked(session)
			c.refuses(403, fault.Forbidden, "POST", approval, `{"verdict":"allow_once"}`)
			c.refuses(403, fault.Forbidden, "POST", session+"/steer", `{"prompt":"more"}`)
			c.do("POST", approval, `{"verdict":"deny"}`)
			c.result(session + "/turns/" + turn.ID())
			_, err = other.Set(c.ctx, event.KeyMode, "auto", nil)
			c.must(err)
			c.refuses(403, fault.Forbidden, "POST", session+"/turns", `{"prompt":"/write a.txt"}`)
			c.do("PUT", session+"/settings/mode", `{"value":"ask"}`)
			equal(c, "asking again", c.result(c.start(session, "/say ok", "")).Text, "ok")

			if _, err := os.Stat(filepath.Join(c.server.options.Defaults.Dir, "a.txt")); err == nil {
				t.Error("the file was written")
			}
		})
	}
}

func TestThePageStandsAlone(t *testing.T) {
	c := serve(t, Options{})
	banned := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|\beval\(|(src|href)="(https?:)?//|from '[^.]|@import [^{]|url\(`)
	files, err := fs.ReadDir(pageFiles, "page")
	c.must(err)
	for _, file := range files {
		response := c.send("GET", "/"+file.Name(), "", "Authorization", "")
		response.Body.Close()
		if response.StatusCode != http.StatusOK || response.Header.Get("Content-Type") == "" || response.Header.Get("Content-Security-Policy") != contentPolicy {
			t.Errorf("%s: %s %v", file.Name(), response.Status, response.Header)
		}
		if _, text := c.raw("GET", "/"+file.Name(), ""); banned.MatchString(text) {
			t.Errorf("%s has %q", file.Name(), banned.FindString(text))
		}
	}
}
