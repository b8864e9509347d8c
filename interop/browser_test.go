//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/parley-acp/parley"
	"github.com/parley-acp/parley/event"
)

func TestBrowserByKeyboard(t *testing.T) {
	p := newWebPage(t)
	p.do(chromedp.Navigate(p.address))
	p.shows("#sign-in", "needs its token")
	p.keys(p.address + "#token=" + p.token + "\r")
	p.await(`one('#sign-in').open`, "false")
	p.shows("#sessions", "No sessions yet")
	p.screenshot("welcome")

	p.keys("n")
	p.shows("#create", "New session")
	p.await(`one('#create select').length > 0`, "true")
	if p.evaluate(`one('#create select').value`) != "sim" {
		p.keys("Sim")
	}
	p.await(`one('#create select').value`, "sim")
	p.keys("\t\tnotes")
	p.screenshot("create")
	p.keys("\r")
	p.shows("#title", "notes")
	p.await(`document.activeElement.id`, "prompt")

	p.keys("/write a.txt hello\r")
	p.shows(".request .line.added", "hello")
	p.shows(".session", "Needs you")
	p.await(`document.title`, "(1) notes · Parley")
	p.keys(kb.Escape + "a")
	for p.evaluate(`document.activeElement.value`) != "allow_once" {
		p.keys("\t")
	}
	p.keys("\r")
	p.shows(".outcome", "Done")
	if text, _ := os.ReadFile(filepath.Join(p.dir, "a.txt")); string(text) != "hello" {
		t.Errorf("the file has %q", text)
	}

	p.keys("p/elicit\r")
	p.shows(".request", "What is your name?")
	p.screenshot("question")
	p.keys(kb.Escape + "a\tAda\r")
	p.shows(".assistant_message", `accept {"name":"Ada"}`)
	p.session("second")
	p.shows(".session", "second")
	p.keys("k")
	p.shows("#title", "second")
	p.shows(".empty", "Nothing")
	p.keys("/not")
	p.await(`all('.session strong').map((e) => e.textContent)`, "notes")
}

func TestBrowserControls(t *testing.T) {
	p := newWebPage(t)
	session := p.session("work")
	p.open(session)
	p.await(`location.href.includes('token')`, "false")

	p.prompt("/write b.txt no")
	p.click(`.request [value=deny]`)
	p.shows(".outcome.failed", "Permission was denied")

	p.prompt("/wait")
	p.shows("#cancel", "Cancel")
	p.prompt("/say dropped")
	p.prompt("/say urgent")
	p.await(`all('#queue .clip').map((e) => e.textContent)`, "/say dropped,/say urgent")
	p.click(`#queue [value=remove]`)
	p.await(`all('#queue .clip').map((e) => e.textContent)`, "/say urgent")
	p.click(`#queue [value=send-now]`)
	p.shows(".assistant_message", "urgent")
	p.shows("#status", "Idle")
	p.prompt("/tool-sleep 600000")
	p.shows(".phase", "Running")
	p.click("#cancel")
	p.await(`all('.outcome').filter((e) => e.textContent.startsWith('Cancelled')).length`, "2")

	p.click("#more")
	p.click(`#actions [value=stop]`)
	p.shows("#status", "Stopped")
	for key, value := range map[string]string{"model": "sim-large", "mode": "auto"} {
		p.evaluate(fmt.Sprintf(`((e) => (e.value = %q, e.dispatchEvent(new Event('change'))))(one('#settings [name=%s]'))`, value, key))
		p.await(fmt.Sprintf(`one('#settings [name=%s] [selected]').value`, key), value)
	}
	if state := p.run(session, "/state").Text; !strings.Contains(state, `"model":"sim-large"`) || !strings.Contains(state, `"mode":"auto"`) {
		t.Errorf("the agent's state is %s", state)
	}
	p.prompt(`/run printf '\033[31mred\033[0m plain\n'; exit 3`)
	p.click(`.request [value=allow_once]`)
	p.shows(".terminal footer", "Exit status 3")
	p.await(`one('.terminal .output').textContent + one('.ansi-1').textContent`, "red plain\nred")
	p.screenshot("controls")

	p.check(session.End(p.ctx, ""))
	p.shows("#notice", "closed")
	p.check(p.rt.Delete(p.ctx, session.ID()))
	p.shows("#welcome", "Join a conversation")
}

func TestBrowserNoticesSteeringAndAttachments(t *testing.T) {
	p := newWebPage(t)
	session := p.session("work")
	p.open(session)
	p.prompt("/notice Compacting <b>now</b>\n/say Working.\n/wait")
	p.shows(".note", "Compacting <b>now</b>")
	p.shows("#steer", "Steer")
	p.keys("shorter")
	p.click("#steer")
	p.shows(".assistant_message", "steered: shorter")
	p.await(`one('#steer').hidden + ' ' + all('.entry').slice(0, 3).map((e) => e.classList[1])`, "true user_message,notice,assistant_message")
	_, err := session.Run(p.ctx, parley.Text("/flaky 1"), &parley.TurnOptions{Retries: 1})
	p.check(err)
	p.shows(`.note[data-severity=warning]`, "trying again")

	p.evaluate(`(async () => {
		const files = (...list) => list.reduce((all, file) => (all.items.add(file), all), new DataTransfer());
		const canvas = new OffscreenCanvas(120, 60);
		Object.assign(canvas.getContext('2d'), {fillStyle: 'teal'}).fillRect(0, 0, 120, 60);
		const picture = new File([await canvas.convertToBlob()], 'image.png', {type: 'image/png'});
		one('#prompt').dispatchEvent(new ClipboardEvent('paste', {clipboardData: files(picture)}));
		one('#composer').dispatchEvent(new DragEvent('drop', {dataTransfer: files(new File([new Uint8Array([0, 255])], 'a.bin'), new File([''], 'mistake'))}));
		one('#picker').files = files(new File([new Uint8Array([255, 254, 104, 0, 233, 0])], 'my notes.txt'), new File([new ArrayBuffer(33 << 20)], 'huge')).files;
		one('#picker').dispatchEvent(new Event('change'));
	})()`)
	p.shows("#toasts", "huge is larger than 32 MiB")
	p.click("#toasts button")
	p.click(`[aria-label="Remove mistake"]`)
	p.await(`all('#attachments .clip').map((e) => e.textContent)`, "image.png,a.bin,my notes.txt")
	waiting := p.start(session, "/wait")
	p.shows("#steer", "Steer")
	p.screenshot("attach")
	p.do(chromedp.EmulateViewport(375, 740))
	p.await(`all('#composer *').filter((e) => e.getBoundingClientRect().right > 375).length`, "0")
	p.screenshot("attach-phone")
	p.do(chromedp.EmulateViewport(1280, 860))
	_, err = waiting.Cancel(p.ctx)
	p.check(err)
	p.prompt("/say got them")
	p.shows(".assistant_message", "got them")
	p.shows(".bubble .attachment", "[my notes.txt]")
	p.await(`one('.bubble img').naturalWidth + ' ' + all('#attachments > *').length`, "120 0")
	p.screenshot("attached")
	queued := eventsOf[event.Queued](t, session, "")
	if sent := queued[len(queued)-1].Prompt; len(sent) != 4 || sent[2].Resource.Blob != "AP8=" || *sent[3].Resource.Text != "hé" {
		t.Errorf("the prompt is %+v", sent)
	}
}

const webAnswer = "## What changed\n\n`Greet` now adds the **comma** and the *exclamation mark*; see [the guide](https://example.com/guide).\n\n" +
	"1. Read the test\n   - it wants `Hello, Ada!`\n2. Fix snake_case_name\n\n```go\nfmt.Println(Greet(\"Ada\"))\n```\n\n" +
	"| Package | Tests |\n|---|--:|\n| greet | 12 |\n\n> Nothing else calls it.\n"

func TestBrowserLooks(t *testing.T) {
	p := newWebPage(t)
	p.write("answer.md", webAnswer)
	old, notes := p.session("upgrade-deps"), p.session("release-notes")
	p.run(old, "/plan")
	p.check(old.End(p.ctx, ""))
	p.run(notes, "/fs-read answer.md")
	p.start(p.session("flaky-test"), "/wait")
	demo := p.session("fix-greeting")
	p.start(demo, "/demo")
	p.start(demo, "Then add a test for an empty name")

	p.do(chromedp.EmulateViewport(1280, 860, chromedp.EmulateScale(1.5)))
	p.prefer("light")
	p.open(demo)
	p.shows(".request", "greet.go")
	p.await(`all('.request .line').map((e) => e.className.slice(5))`, "same,removed,added,same")
	p.click(`.request [value=allow_once]`)
	p.shows(".request", "go test")
	p.shows("#entries .line.added", `"Hello, "`)
	p.shows(".steps .completed", "")
	p.shows(".session", "Needs you")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(255, 255, 255)")
	p.do(chromedp.MouseEvent("mouseMoved", 0, 0))
	p.screenshot("web")

	p.prefer("dark")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(21, 22, 26)")
	p.do(chromedp.EmulateViewport(375, 740, chromedp.EmulateScale(1.5)))
	p.await(`one('#sidebar').checkVisibility() + ' ' + all('main *').filter((e) => !e.closest('.lines') && e.getBoundingClientRect().right > 375).length`, "false 0")
	p.screenshot("phone")
	p.click(`.request [value=allow_once]`)
	p.shows(".terminal", "example.com/greet")
	p.shows("#usage", "$0.002")
	p.click("#back")
	p.shows("#sidebar", "release-notes")
	p.screenshot("phone-list")
	p.do(chromedp.EmulateViewport(1280, 860))
	p.click(`a[href="#session=` + demo.ID() + `"]`)
	p.shows(".terminal", "example.com/greet")
	p.screenshot("dark")

	p.click("#theme")
	p.await(`getComputedStyle(document.body).backgroundColor`, "rgb(255, 255, 255)")
	p.click(`a[href="#session=` + notes.ID() + `"]`)
	p.await(`['h4', 'strong', 'em', 'a[href="https://example.com/guide"]', 'ol > li > ul code', 'ol > li + li', 'pre', 'td.right', 'blockquote'].`+
		`map((s) => one('.markdown ' + s)?.textContent).join('|')`,
		`What changed|comma|exclamation mark|the guide|Hello, Ada!|Fix snake_case_name|fmt.Println(Greet("Ada"))|12|Nothing else calls it.`)
	p.screenshot("markdown")
}

func TestBrowserKeepsAgentTextAsText(t *testing.T) {
	p := newWebPage(t)
	const markup = `<img src=x onerror=window.hit=1><script>window.hit=1</script>`
	session := p.session(markup)
	p.write("hostile.md", strings.Join([]string{
		markup, "[a](javascript:window.hit=1) [b](JaVaScRiPt:window.hit=1) [c](data:text/html,x) [d](/v1/server)", "![e](" + p.address + "icon.svg)",
		`[f](` + p.address + `"onmouseover="window.hit=1)`, "```" + markup + "\n" + markup + "\n```", "| " + markup + " |\n|-|\n| <b>x</b> |",
		"<style>body{display:none}</style><iframe srcdoc=x></iframe>",
	}, "\n\n"))
	script := "/title " + markup + "\n/fs-read hostile.md\n/think " + markup + "\n/run echo '" + markup + "'\n/write <b>.txt " + markup
	// Marks that never close, or nest without end, must not hang the page.
	for i, unit := range []string{"*a ", "[", "[a](", "`a``", "> ", "- ", "_a ", "|", " ", "~", "http://"} {
		p.write(fmt.Sprint(i), strings.Repeat(unit, 30_000/len(unit))+"`")
		script += fmt.Sprintf("\n/fs-read %d\n/tools 1", i)
	}
	p.run(session, script+"\n/big 3000000")
	p.start(session, "/run echo safe\u202e"+markup)
	p.start(session, markup)
	p.open(session)
	p.shows(".outcome", "Done")
	for _, selector := range []string{"#title", "#place", ".session", ".bubble", ".markdown p", ".code pre", "th", ".thought", ".terminal .output", ".line.added", "#queue"} {
		p.shows(selector, markup)
	}
	p.shows(".request", `safe\u202e`+markup)
	p.shows(".edge", "more characters")
	p.await(`all('#conversation :is(img, script, style, iframe, b, [onerror], [onmouseover]), #sessions :is(img, script)').length + ' ' + window.hit`, "0 undefined")
	p.await(`all('#entries a').every((a) => /^http:/.test(a.getAttribute('href')) && a.rel === 'noopener noreferrer')`, "true")
	p.await(`performance.getEntriesByType('resource').every((r) => r.name.startsWith(location.origin))`, "true")
}

func TestBrowserReconnectsWithoutGaps(t *testing.T) {
	p := newWebPage(t)
	session, gone := p.session("long"), p.session("gone")
	p.open(session)
	turn := p.start(session, "/count 150 20\n/gate go\n/count 50")
	for _, reached := range []string{" 10 ", " 60 "} {
		p.shows(".assistant_message", reached)
		p.relay.cut(false)
	}
	p.shows(".assistant_message", " 150")
	p.relay.cut(true)
	p.shows("#offline", "Reconnecting")
	p.prompt("/say kept")
	p.shows("#toasts", "did not answer")
	p.await(`one('#prompt').value`, "/say kept")
	p.write("go", "")
	result, err := turn.Wait(p.ctx)
	p.check(err)
	p.check(p.rt.Delete(p.ctx, gone.ID()))
	p.relay.cut(false)
	p.await(`one('.markdown').textContent`, result.Text)
	p.await(`all('.session').map((e) => e.querySelector('.status').textContent) + ' ' + one('#offline').hidden`, "Idle true")

	// A tab in the background lets go of its streams, and catches up on its return.
	const hide = `(Object.defineProperty(document, 'hidden', {value: %t, configurable: true}), document.dispatchEvent(new Event('visibilitychange')))`
	p.evaluate(fmt.Sprintf(hide, true))
	p.run(session, "/say meanwhile")
	p.await(`all('.entry').length + ' ' + one('#offline').hidden`, "2 true")
	p.evaluate(fmt.Sprintf(hide, false))
	p.shows(".assistant_message", "meanwhile")
}

func TestBrowserWithTenThousandEntries(t *testing.T) {
	p := newWebPage(t)
	session := p.session("big")
	p.run(session, "/tools 10000\n/say the end")
	p.open(nil)
	p.shows(".session", "big")
	began := time.Now()
	p.click(".session")
	p.shows(".assistant_message", "the end")
	t.Logf("the thread was shown after %v", time.Since(began))
	const window = `all('.entry').length + ' from ' + one('.entry').dataset.id`
	p.await(window, "150 from 9853")
	p.await(`((e) => e.scrollHeight - e.scrollTop - e.clientHeight < 4)(one('#scroller'))`, "true")

	// Scrolling back brings in earlier entries, and what was at the top stays in view.
	p.evaluate(`one('#scroller').scrollTop = 0`)
	p.await(window, "150 from 9803")
	const inView = `((top) => top > 0 && top < 200)(one('[data-id="9853"]').getBoundingClientRect().top)`
	p.await(inView, "true")
	_, err := session.Run(p.ctx, parley.Text("/tools 500\n/say more"), nil)
	p.check(err)
	p.shows(".edge", "552 later")
	p.await(inView, "true")
	p.click("#latest")
	p.shows(".assistant_message", "more")
	p.await(window, "150 from 10355")
}

// The simulator sends only small diffs and one kind of question, so these call the page's modules.
func TestBrowserDiffsAndForms(t *testing.T) {
	p := newWebPage(t)
	p.open(nil)
	p.evaluate(`Promise.all([import('./diff.js'), import('./question.js')]).then((modules) => Object.assign(window, ...modules))`)
	p.await(`typeof renderDiff`, "function")
	const lines = `[...renderDiff({path: 'f', ...%s}, '').querySelectorAll('.line')].map((e) => e.dataset.gutter.replace(/ /g, '') + e.textContent).join(' ')`
	for diff, want := range map[string]string{
		`{oldText: 'a\nb\nc\nd\n', newText: 'b\nx\nd\ne\n'}`:                   "1−a 1b 3−c 2+x 3d 4+e",
		`{oldText: 'a\na\n', newText: 'a\na\na\n'}`:                            "1a 2a 3+a",
		`{oldText: 'a\r\nb\r\n', newText: ''}`:                                 "1−a 2−b",
		`{oldText: 'a\nb\nc\nd\ne\nf', newText: 'a\nb\nc\nd\ne\nF'}`:           "⋯ 3c 4d 5e 6−f 6+F",
		`{patch: '--- a/f\n+++ b/f\n@@ -7,2 +9,2 @@\n same\n--- old\n+new\n'}`: "@@ -7,2 +9,2 @@ 9same 8−-- old 10+new",
	} {
		p.await(fmt.Sprintf(lines, diff), want)
	}
	p.await(`((text) => renderDiff({path: 'f', oldText: text('a'), newText: text('b')}, '').querySelector('header').textContent)`+
		`((s) => Array.from({length: 50000}, (_, i) => s + i).join('\n'))`, "f+50000−50000")
	p.await(`JSON.stringify(questionFields({properties: {n: {type: 'integer', default: 3}, on: {type: 'boolean'}, blank: {type: 'string'},
		one: {oneOf: [{const: 'a', title: 'A'}, {const: 'b', title: 'B'}], default: 'b'}, many: {type: 'array', items: {enum: ['x', 'y']}, default: ['y']}}}).read())`,
		`{"n":3,"on":false,"one":"b","many":["y"]}`)
}
