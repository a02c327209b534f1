package lifecycle_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/purvey/purvey/connection"
	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
)

// reader has a trigger that is a value of another resource.
func reader(name, of, value string) lifecycle.Resource {
	return lifecycle.Resource{Name: name, DependsOn: []string{of}, Prepare: func(s lifecycle.Scope, r *lifecycle.Resource) error {
		r.Triggers[value] = s.Value(of, value)
		return nil
	}}
}

func TestPlanGivesReasonsAndChangesNothing(t *testing.T) {
	var d diary
	vm := d.machine("vm")
	vm.Triggers, vm.Steps = values("image", "a"), []lifecycle.Step{d.up("up"), d.down("down")}
	g := graph(vm, reader("dns", "vm", "ip"), lifecycle.Resource{Name: "note", Inputs: values("text", "x", "old", "o")}, lifecycle.Resource{Name: "gone"})
	ip := apply(t, g).Actions
	var before string
	for _, action := range ip {
		if action.Address == "dns" {
			before = action.Values.String("ip")
		}
	}
	d.take()
	stored := records(t, g.State)

	g.Resources[0].Triggers, g.Resources[2].Inputs, g.Resources[3].Name = values("image", "b"), values("text", "y"), "new"
	p := plan(t, g)
	assert.Equal(t, `-/+ vm: replace (trigger "image" changed)
      image = "a" -> "b"
      destroy step 2 (func)
      create step 1 (func)
-/+ dns: replace (trigger "ip" may change)
      ip = "`+before+`" -> (known after apply)
  ~ note: update (input "old" changed, input "text" changed)
      old = "o" -> (none)
      text = "x" -> "y"
  + new: create (it is new)
  - gone: destroy (it is no longer declared)
Plan: 1 to create, 1 to update, 2 to replace, 1 to destroy.`, p.String())
	assert.Empty(t, d.take())
	assert.ElementsMatch(t, stored, records(t, g.State))

	text, err := json.Marshal(p)
	require.NoError(t, err)
	assert.Contains(t, string(text), `{"number":2,"name":"func","when":"destroy"}`)
	var back lifecycle.Plan
	require.NoError(t, json.Unmarshal(text, &back))
	assert.Equal(t, p, &back)

	apply(t, g)
	assert.Equal(t, []string{"down", "destroy vm", "create vm", "up"}, d.take())
	assert.Equal(t, "No changes.", plan(t, g).String())
}

func TestBadGraphIsRefusedBeforeAnythingRuns(t *testing.T) {
	on := func(name string, deps ...string) lifecycle.Resource {
		return lifecycle.Resource{Name: name, DependsOn: deps}
	}
	sneak := reader("a", "vm", "ip")
	sneak.DependsOn = nil
	for want, resources := range map[string][]lifecycle.Resource{
		"cycle: b -> c -> d -> b":      {on("a", "b"), on("b", "c"), on("c", "d"), on("d", "b")},
		"cycle: a -> a":                {on("a", "a")},
		`"b", which is not a resource`: {on("a", "b")},
		"two resources have this name": {on("vm")},
		"needs a name":                 {on("a[0]")},
		"neither Destroy nor Forget":   {{Name: "a", Removed: lifecycle.Create}},
		"given twice":                  {{Name: "a", Keys: keys("k", "k")}},
		"a key is empty":               {{Name: "a", Keys: keys("")}},
		"more than 100000 instances":   {{Name: "a", Keys: keys(numbers(lifecycle.MaxInstances)...)}},
		"both a trigger and an input":  {{Name: "a", Triggers: values("x", ""), Inputs: values("x", "")}},
		"vm is not in DependsOn":       {sneak},
		"names vm, which is not in":    {{Name: "a", ReplaceTriggeredBy: []lifecycle.Watch{{Address: "vm"}}}},
		"no instance vm[1]":            {{Name: "a", DependsOn: []string{"vm"}, ReplaceTriggeredBy: []lifecycle.Watch{{Address: "vm[1]"}}}},
		"known only after the apply": {{Name: "a", DependsOn: []string{"vm"}, Keys: func(s lifecycle.Scope) ([]string, error) {
			return []string{"at " + s.Value("vm", "ip").Text}, nil
		}}},
	} {
		var d diary
		_, err := applyFails(t, graph(append([]lifecycle.Resource{d.machine("vm")}, resources...)...))
		assert.ErrorContains(t, err, want)
		assert.Empty(t, d.take())
	}
	_, err := applyFails(t, &lifecycle.Graph{})
	assert.ErrorContains(t, err, "no State")
	_, err = graph().Plan(t.Context(), lifecycle.Options{Destroy: true, Resume: true})
	assert.ErrorContains(t, err, "cannot also")
}

func TestFailureHoldsUpDependentsSparesTheRestAndAllComeBack(t *testing.T) {
	d := diary{broken: []string{"create a", "step b"}}
	b, child := d.machine("b"), d.machine("child")
	b.Steps, child.DependsOn = []lifecycle.Step{d.up("step b")}, []string{"a"}
	g := graph(d.machine("a"), b, child, d.machine("free"))
	g.Parallelism = 1
	report, err := applyFails(t, g)
	assert.EqualError(t, err, "2 errors:\n  a: broken\n  b: step 1 (func): broken")
	assert.ErrorIs(t, err, errBroken)
	assert.Equal(t, []string{"b tainted", "free"}, listing(t, g.State))
	assert.Contains(t, report.Actions, lifecycle.ActionResult{Address: "child", Action: lifecycle.Create, Status: lifecycle.Skipped, Reason: "a failed"})
}

func TestDependentOfOneInstanceIsSparedByTheOthers(t *testing.T) {
	d := diary{broken: []string{"create vm[b]"}}
	vm := d.machine("vm")
	vm.Keys = keys("a", "b")
	g := graph(vm, reader("on a", "vm[a]", "ip"), reader("on b", "vm[b]", "ip"), lifecycle.Resource{Name: "on all", DependsOn: []string{"vm[a]", "vm"}})
	_, _ = applyFails(t, g)
	assert.Equal(t, []string{"on a", "vm[a]"}, listing(t, g.State))

	g.Resources[1].DependsOn = []string{"vm[b]"}
	_, err := applyFails(t, g)
	assert.ErrorContains(t, err, "vm[a] is not in DependsOn")
}

func TestIndependentResourcesRunInParallelUnderTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := graph(lifecycle.Resource{Name: "a", Keys: keys(numbers(30)...), Steps: []lifecycle.Step{
			do(func() error { time.Sleep(time.Minute); return nil }),
		}})
		for limit, want := range map[int]time.Duration{0: 3 * time.Minute, 1: 30 * time.Minute, 15: 2 * time.Minute} {
			g.State, g.Parallelism = new(state.Memory), limit
			began := time.Now()
			apply(t, g)
			assert.Equal(t, want, time.Since(began))
		}
	})
}

func TestPanicIsThatResourcesError(t *testing.T) {
	for name, r := range map[string]lifecycle.Resource{
		"Create":     {Create: func(context.Context, lifecycle.Scope) (lifecycle.Values, error) { panic("boom") }},
		"Connection": {Connection: func(lifecycle.Scope) connection.Config { panic("boom") }, Steps: []lifecycle.Step{prints()}},
		"step":       {Steps: []lifecycle.Step{do(func() error { panic("boom") })}},
	} {
		r.Name = "bad"
		g := graph(r, lifecycle.Resource{Name: "good"})
		_, err := applyFails(t, g)
		assert.ErrorIs(t, err, lifecycle.ErrPanic, name)
		assert.Regexp(t, `^bad: .*panic: boom \(.*graph_test.go:\d+\)`, err.Error())
		assert.Equal(t, []string{"bad tainted", "good"}, listing(t, g.State))
	}
	g := graph(lifecycle.Resource{Name: "a"})
	g.OnEvent = func(lifecycle.Event) { panic("boom") }
	_, err := applyFails(t, g)
	assert.ErrorIs(t, err, lifecycle.ErrPanic)
}

func TestHalfMadeObjectIsKeptSoThatDestroyCanRemoveIt(t *testing.T) {
	var destroyed string
	g := graph(lifecycle.Resource{
		Name: "vm",
		Create: func(context.Context, lifecycle.Scope) (lifecycle.Values, error) {
			return values("id", "i-1"), errBroken
		},
		Destroy: func(_ context.Context, s lifecycle.Scope) error { destroyed = s.Self.String("id"); return nil },
	})
	_, _ = applyFails(t, g)
	assert.Equal(t, []string{"vm tainted"}, listing(t, g.State))
	_, err := g.Destroy(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "i-1", destroyed)
}

func TestMissingResourceWithADestroyFunctionIsAnErrorUntilRemoved(t *testing.T) {
	var d diary
	g := graph(d.machine("a"), d.machine("b"), d.machine("c"))
	apply(t, g)
	d.take()
	g.Resources = []lifecycle.Resource{{Name: "a", Removed: lifecycle.Destroy}}
	_, err := applyFails(t, g)
	assert.ErrorContains(t, err, "3 errors")
	assert.ErrorContains(t, err, "b: it had a Destroy function")

	g.Resources = []lifecycle.Resource{d.machine("a"), d.machine("b")}
	g.Resources[0].Removed, g.Resources[1].Removed = lifecycle.Destroy, lifecycle.Forget
	require.NoError(t, g.Forget(t.Context(), "c"))
	assert.ErrorIs(t, g.Forget(t.Context(), "c"), lifecycle.ErrNotFound)
	assert.ErrorIs(t, g.Taint(t.Context(), "c"), lifecycle.ErrNotFound)
	apply(t, g)
	assert.Equal(t, []string{"destroy a"}, d.take())
	assert.Empty(t, listing(t, g.State))
}

func TestNewInputUpdatesInPlaceAndAFailedUpdateIsTriedAgain(t *testing.T) {
	var d diary
	g := graph(d.machine("vm"), reader("dns", "vm", "ip"))
	g.Resources[0].Steps = []lifecycle.Step{d.up("step")}
	apply(t, g)
	d.take()
	g.Resources[0].Inputs, d.broken = values("size", "large"), []string{"update vm"}
	_, _ = applyFails(t, g)
	d.broken = nil
	assert.Len(t, apply(t, g).Actions, 1)
	assert.Equal(t, []string{"update vm", "update vm"}, d.take())
	assert.True(t, plan(t, g).Empty())
}

func TestOldObjectServesUntilItsReplacementIsHealthy(t *testing.T) {
	var d diary
	vm := d.machine("vm")
	vm.CreateBeforeDestroy, vm.Steps = true, []lifecycle.Step{d.up("step")}
	g := graph(vm)
	apply(t, g)
	g.Resources[0].Triggers = values("v", "2")

	d.broken = []string{"create vm"}
	_, _ = applyFails(t, g)
	assert.Equal(t, []string{"vm"}, listing(t, g.State))
	d.broken = []string{"step"}
	_, _ = applyFails(t, g)
	_, _ = applyFails(t, g)
	assert.Equal(t, []string{"vm deposed", "vm tainted", "vm tainted deposed"}, listing(t, g.State))
	assert.NotContains(t, d.take(), "destroy vm")

	d.broken = nil
	assert.Contains(t, apply(t, g).Plan.String(), "vm (deposed): destroy (it has been replaced)")
	assert.Equal(t, []string{"create vm", "step", "destroy vm", "destroy vm", "destroy vm"}, d.take())
	assert.Equal(t, []string{"vm"}, listing(t, g.State))
}

func TestCapturedValueReachesDependentsOutputsAndDestroySteps(t *testing.T) {
	step := prints("v1\n")
	step.Capture = "token"
	user := reader("user", "vault", "token")
	var atDestroy []string
	user.Destroy = func(_ context.Context, s lifecycle.Scope) error {
		atDestroy = []string{s.Value("vault", "token").Text, s.Instances("vault")[0].Value("token").Text}
		return nil
	}
	g := graph(lifecycle.Resource{Name: "vault", Steps: []lifecycle.Step{step}}, user)
	g.Outputs = []lifecycle.Output{{Name: "url", DependsOn: []string{"user"}, Value: func(s lifecycle.Scope) (lifecycle.Value, error) {
		return lifecycle.Value{Text: "?t=" + s.Value("user", "token").Text}, nil
	}}}
	report := apply(t, g)
	assert.Equal(t, []lifecycle.Diff{{Name: "url", After: "(known after apply)"}}, report.Plan.Outputs)
	assert.Equal(t, values("url", "?t=v1"), report.Outputs)
	assert.Equal(t, values("url", "?t=v1"), apply(t, g).Outputs)

	_, err := g.Destroy(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"v1", "v1"}, atDestroy)
	assert.Empty(t, records(t, g.State))
}

func TestChangeThatThePlanCouldNotSeeIsAnErrorAndThenApplied(t *testing.T) {
	var d diary
	g := graph(d.machine("vm"), lifecycle.Resource{Name: "dns", DependsOn: []string{"vm"}, Prepare: func(s lifecycle.Scope, r *lifecycle.Resource) error {
		r.Triggers = values("ip", s.Value("vm", "ip").Text) // this drops Unknown
		return nil
	}})
	create := g.Resources[0].Create
	g.Resources[0].Create = func(context.Context, lifecycle.Scope) (lifecycle.Values, error) { return values("ip", ""), nil }
	apply(t, g)
	g.Resources[0].Create = create
	_, err := g.Apply(t.Context(), lifecycle.Options{Replace: []string{"vm"}})
	assert.EqualError(t, err, `dns: "ip" has changed since the plan was made: apply again`)
	assert.Equal(t, lifecycle.Replace, apply(t, g).Plan.Changes[0].Action)
}

func TestApprovalComesUnderTheLockAndBeforeAnyChange(t *testing.T) {
	var d diary
	g := graph(d.machine("vm"))
	report, err := g.Apply(t.Context(), lifecycle.Options{Replace: []string{"typo"}, Approve: func(*lifecycle.Plan) error {
		_, err := applyFails(t, g)
		return err
	}})
	assert.ErrorIs(t, err, state.ErrLocked)
	assert.Equal(t, []string{"there is no instance typo to replace"}, report.Plan.Warnings)
	assert.Empty(t, d.take())
}

func TestWatchIgnoreProtectAndCheck(t *testing.T) {
	g := graph(
		lifecycle.Resource{Name: "src", Keys: keys("a", "b"), Inputs: values("n", "1")},
		lifecycle.Resource{Name: "whole", DependsOn: []string{"src"}, ReplaceTriggeredBy: []lifecycle.Watch{{Address: "src"}}},
		lifecycle.Resource{Name: "by id", DependsOn: []string{"src"}, ReplaceTriggeredBy: []lifecycle.Watch{{
			Address: "src[a]",
			Changed: func(before, after lifecycle.Instance) bool { return !before.Value("id").Equal(after.Value("id")) },
		}}},
		lifecycle.Resource{Name: "deaf", Triggers: values("n", "1"), IgnoreChanges: func(stored, _ lifecycle.Values) lifecycle.Values { return stored }},
	)
	apply(t, g)
	g.Resources[0].Inputs, g.Resources[3].Triggers = values("n", "2"), values("n", "2")
	actions := map[string]lifecycle.Action{}
	for _, c := range plan(t, g).Changes {
		actions[c.Address] = c.Action
	}
	assert.True(t, maps.Equal(map[string]lifecycle.Action{"src[a]": lifecycle.Update, "src[b]": lifecycle.Update, "whole": lifecycle.Replace}, actions), actions)

	g.Resources[1].PreventDestroy = true
	_, err := applyFails(t, g)
	assert.EqualError(t, err, "whole: prevent_destroy is set, but the plan would destroy it (src changes)")

	g = graph(lifecycle.Resource{Name: "a", Check: func(_ lifecycle.Scope, self lifecycle.Instance) error {
		return map[bool]error{false: errBroken}[self.Value("id").Unknown]
	}}, lifecycle.Resource{Name: "b", DependsOn: []string{"a"}})
	_, err = applyFails(t, g)
	assert.ErrorIs(t, err, errBroken)
	assert.Equal(t, []string{"a"}, listing(t, g.State))
}

func TestObjectOutlivesTheAddingOfACountAndAnUntaint(t *testing.T) {
	var d diary
	g := graph(d.machine("vm"))
	apply(t, g)
	assert.ErrorContains(t, g.Untaint(t.Context(), "vm"), "not tainted")
	require.NoError(t, errors.Join(g.Taint(t.Context(), "vm"), g.Untaint(t.Context(), "vm")))
	g.Resources[0].Keys = keys("0")
	assert.Equal(t, lifecycle.Move, apply(t, g).Actions[0].Action)
	assert.Equal(t, []string{"vm[0]"}, listing(t, g.State))
	assert.Equal(t, []string{"create vm"}, d.take())
}

func TestOnceSharesWorkWithinAPlanAndWithinAnApply(t *testing.T) {
	var calls atomic.Int32
	apply(t, graph(lifecycle.Resource{Name: "a", Keys: keys(numbers(20)...), Prepare: func(s lifecycle.Scope, _ *lifecycle.Resource) error {
		n, err := lifecycle.Once(s, "n", func() (int32, error) { return calls.Add(1), nil })
		assert.Equal(t, s.Planning, n == 1)
		return err
	}}))
	assert.EqualValues(t, 2, calls.Load())
}

func TestOldObjectAndDependentsWaitUntilCheckHasPassedInAnyApply(t *testing.T) {
	for name, key := range map[string]string{"replacement": "a", "new key": "b"} {
		t.Run(name, func(t *testing.T) {
			var d diary
			g := graph(d.machine("vm"), d.machine("lb"))
			vm, lb := &g.Resources[0], &g.Resources[1]
			vm.Keys, vm.CreateBeforeDestroy, lb.DependsOn = keys("a"), true, []string{"vm"}
			vm.Check = func(s lifecycle.Scope, _ lifecycle.Instance) error {
				if s.Planning {
					return nil
				}
				return d.note("probe")
			}
			apply(t, g)
			d.take()

			vm.Keys, vm.Triggers, d.broken = keys(key), values("image", "2"), []string{"probe"}
			_, _ = applyFails(t, g)
			_, _ = applyFails(t, g)
			lb.Inputs = values("image", "2")
			_, _ = applyFails(t, g)
			assert.Equal(t, "create vm["+key+"], probe, probe, probe", d.story())

			d.broken = nil
			apply(t, g)
			apply(t, g)
			assert.Equal(t, "probe, update lb, destroy vm[a]", d.story())
		})
	}
}

func TestCheckThatADependencysChangeBrokeIsAskedAgain(t *testing.T) {
	var d diary
	g := graph(lifecycle.Resource{Name: "db"}, lifecycle.Resource{
		Name: "app", DependsOn: []string{"db"},
		Check: func(s lifecycle.Scope, _ lifecycle.Instance) error {
			if s.Planning {
				return nil
			}
			return d.note("probe")
		},
	})
	apply(t, g)
	g.Resources[0].Inputs, d.broken = values("v", "2"), []string{"probe"}
	_, _ = applyFails(t, g)
	_, _ = applyFails(t, g)
}
