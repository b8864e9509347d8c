package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

const floodScript = "/flood 20000 40"

// stampDelays collects how long each of the simulator's time stamps took to arrive.
type stampDelays []time.Duration

var stampPattern = regexp.MustCompile(`\d{19}`)

func (s *stampDelays) see(line string) bool {
	now := time.Now()
	if stamp := stampPattern.FindString(line); stamp != "" {
		*s = append(*s, now.Sub(time.Unix(0, must(strconv.ParseInt(stamp, 10, 64)))))
	}
	return true
}

func peers() {
	ours, theirs, floor := newTool("parley"), newTool("acpx"), newPipe()
	defer floor.close()
	for _, t := range []*tool{ours, theirs} {
		defer t.discard()
		t.run("sessions", "new")
		t.run("prompt", "/say warm")
	}
	heading("Figure", "Parley", "acpx", "Ratio", "Bare pipe")
	// Each round is one run of acpx, and the median of several of the others.
	compare := func(figure string, rounds int, measure func(*tool) time.Duration, bare func() time.Duration) {
		several := func(one func() time.Duration) func() time.Duration {
			return func() time.Duration { return inTurn(5, one)[0] }
		}
		contenders := []func() time.Duration{several(func() time.Duration { return measure(ours) }), func() time.Duration { return measure(theirs) }}
		if bare != nil {
			contenders = append(contenders, several(bare))
		}
		medians, last := inTurn(rounds, contenders...), ""
		if bare != nil {
			last = ms(medians[2])
		}
		row(figure, ms(medians[0]), ms(medians[1]), ratio(medians[1], medians[0]), last)
	}
	barePrompt := func(script string) func() time.Duration {
		return func() time.Duration { return timed(func() { floor.prompt(script, nil) }) }
	}
	bareLaunch := func() time.Duration {
		return timed(func() {
			fresh := newPipe()
			fresh.prompt("/say pong", nil)
			fresh.close()
		})
	}

	time.Sleep(3 * time.Second) // an owner is idle once it has been left alone
	idle := []int64{processMemory(ours.ownerPID(), "VmRSS"), processMemory(theirs.ownerPID(), "VmRSS")}
	compare("Warm prompt", 7, func(t *tool) time.Duration { return t.says("pong", "prompt", "/say pong") }, barePrompt("/say pong"))
	fresh := 0
	compare("New session and first prompt", 5, func(t *tool) time.Duration {
		fresh++
		name := fmt.Sprint("s", fresh)
		defer t.run("sessions", "close", name)
		return t.says("", "sessions", "new", "-s", name) + t.says("pong", "prompt", "-s", name, "/say pong")
	}, bareLaunch)
	compare("`exec`", 7, func(t *tool) time.Duration { return t.says("pong", "exec", "/say pong") }, bareLaunch)
	compare("`status`", 7, func(t *tool) time.Duration { return t.says("pid", "status") }, nil)
	compare("Delay of one chunk, agent to output", 9, func(t *tool) time.Duration {
		var delays stampDelays
		t.lines(delays.see, "prompt", "/stamp 100 5")
		expect(len(delays) == 100, "%s printed %d stamps", t.program, len(delays))
		return median(delays)
	}, func() time.Duration {
		var delays stampDelays
		floor.prompt("/stamp 20 5", func(line []byte) { delays.see(string(line)) })
		return median(delays)
	})
	compare("12 clients at once on one session", 3, func(t *tool) time.Duration {
		return timed(func() {
			var clients sync.WaitGroup
			for range 12 {
				clients.Go(func() { t.says("pong", "prompt", "/say pong") })
			}
			clients.Wait()
		})
	}, nil)
	flood := strings.Repeat("x", 20000*40)
	compare("20,000 chunks of 40 bytes", 3, func(t *tool) time.Duration { return t.says(flood, "prompt", floodScript) }, barePrompt(floodScript))
	row("Idle owner's resident memory", megabytes(idle[0]), megabytes(idle[1]), ratio(idle[1], idle[0]), "")
}
