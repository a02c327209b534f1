package lifecycle_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/purvey/purvey/lifecycle"
	"github.com/purvey/purvey/lifecycle/state"
)

// rolling returns a graph that is applied, and works on one thing at a time.
func rolling(t *testing.T, d *diary, rollout lifecycle.Rollout, others ...lifecycle.Resource) *lifecycle.Graph {
	g := graph(append([]lifecycle.Resource{{
		Name: "web", Keys: keys("a", "b", "c", "d"), Rollout: rollout,
		Steps: []lifecycle.Step{d.each(lifecycle.OnCreateOrUpdate, "start"), d.each(lifecycle.OnDestroy, "drain")},
	}}, others...)...)
	g.Parallelism = 1
	apply(t, g)
	d.take()
	return g
}

func (d *diary) story() string { return strings.Join(d.take(), ", ") }

func TestInstanceIsDestroyedOnlyInItsOwnBatch(t *testing.T) {
	var d diary
	g := rolling(t, &d, lifecycle.Rollout{Batch: 2})
	g.Resources[0].Triggers = values("v", "2")
	report := apply(t, g)
	assert.Equal(t, "drain a, drain b, start a, start b, drain c, drain d, start c, start d", d.story())
	assert.Contains(t, report.Plan.String(), `-/+ web[c]: replace in batch 2 (trigger "v" changed)`)
}

func TestRolloutHaltsPastItsBudgetAndMendsTheFailedOnesFirst(t *testing.T) {
	var d diary
	g := rolling(t, &d, lifecycle.Rollout{Batch: 1, MaxFailures: 1}, lifecycle.Resource{Name: "lb", DependsOn: []string{"web"}})
	g.Resources[0].Inputs, g.Resources[1].Inputs = values("v", "2"), values("v", "2")
	d.broken = []string{"start b", "start c"}
	report, _ := applyFails(t, g)
	assert.Equal(t, "start a, start b, start c", d.story())
	assert.Equal(t, []lifecycle.ActionResult{
		{Address: "web[d]", Action: lifecycle.Update, Status: lifecycle.Skipped, Reason: "the rollout stopped after 2 failures"},
		{Address: "lb", Action: lifecycle.Update, Status: lifecycle.Skipped, Reason: "web[b] failed"},
	}, report.Actions[3:])

	g.Resources[0].Inputs = values("v", "3")
	_, _ = applyFails(t, g)
	assert.Equal(t, "start b, start c", d.story())
	d.broken = nil
	apply(t, g)
	assert.Equal(t, "start b, start c, start a, start d", d.story())
}

func TestFailedCheckHaltsARolloutInTheNextApplyToo(t *testing.T) {
	for kind, change := range map[string]func(*lifecycle.Resource){
		"update":  func(r *lifecycle.Resource) { r.Inputs = values("v", "2") },
		"replace": func(r *lifecycle.Resource) { r.Triggers = values("v", "2") },
	} {
		var d diary
		g := rolling(t, &d, lifecycle.Rollout{Batch: 1})
		g.Resources[0].Check = func(s lifecycle.Scope, _ lifecycle.Instance) error {
			if s.Planning {
				return nil
			}
			return errBroken
		}
		change(&g.Resources[0])
		_, _ = applyFails(t, g)
		d.take()
		_, _ = applyFails(t, g)
		assert.Equal(t, "start a", d.story(), kind)
	}
}

func TestRolloutAddsFirstAndDrainsLast(t *testing.T) {
	var d diary
	g := rolling(t, &d, lifecycle.Rollout{Batch: 1})
	g.Resources[0].Keys, g.Resources[0].Inputs = keys("a", "e"), values("v", "2")
	d.broken = []string{"drain c"}
	_, _ = applyFails(t, g)
	assert.Equal(t, "start e, start a, drain b, drain c", d.story())

	d.broken = nil
	g.Parallelism = 0
	report := applyWith(t, g, lifecycle.Options{Destroy: true})
	assert.NotContains(t, report.Plan.String(), "batch")
}

func TestRolloutThatCreatesFirstKeepsOldObjectsOnlyForDependentsThatChange(t *testing.T) {
	var d diary
	g := rolling(t, &d, lifecycle.Rollout{Batch: 2}, lifecycle.Resource{
		Name: "lb", DependsOn: []string{"web"}, Steps: []lifecycle.Step{d.each(lifecycle.OnUpdate, "switch")},
	})
	web := &g.Resources[0]
	web.CreateBeforeDestroy, web.Steps[1].Always, web.Triggers = true, true, values("v", "2")
	apply(t, g)
	assert.Equal(t, "start a, start b, drain a, drain b, start c, start d, drain c, drain d", d.story())

	web.Triggers, g.Resources[1].Inputs = values("v", "3"), values("v", "3")
	apply(t, g)
	assert.Equal(t, "start a, start b, start c, start d, switch, drain a, drain b, drain c, drain d", d.story())
}

func TestDependencyThatMakesARolloutImpossibleIsRefusedInThePlan(t *testing.T) {
	var d diary
	g := rolling(t, &d, lifecycle.Rollout{Batch: 2}, d.machine("net"), lifecycle.Resource{Name: "between", DependsOn: []string{"net"}})
	web, net := &g.Resources[0], &g.Resources[1]
	web.DependsOn, web.Triggers, net.Triggers = []string{"between"}, values("v", "2"), values("v", "2")
	_, err := applyFails(t, g)
	assert.ErrorContains(t, err, "web: it cannot be replaced a batch at a time: it depends on net, whose old objects go first")
	assert.Empty(t, d.take())

	net.CreateBeforeDestroy = true
	apply(t, g)
	assert.Equal(t, "create net, drain a, drain b, start a, start b, drain c, drain d, start c, start d, destroy net", d.story())

	net.CreateBeforeDestroy, net.Triggers, web.Keys = false, values("v", "3"), keys("a")
	apply(t, g)
	assert.Equal(t, "drain b, drain c, drain d, destroy net, create net", d.story(), "scaling down is always possible")
}

func TestPlanWarnsOfADependentThatIsDownForTheWholeRollout(t *testing.T) {
	var d diary
	app := d.machine("app")
	app.DependsOn, app.ReplaceTriggeredBy = []string{"web"}, []lifecycle.Watch{{Address: "web"}}
	g := rolling(t, &d, lifecycle.Rollout{Batch: 2}, app)
	g.Resources[0].Triggers = values("v", "2")
	assert.Equal(t, []string{"app is destroyed before the rollout of web begins, and made again only after it ends"}, plan(t, g).Warnings)
}

// watching returns a rollout of "web", which a change to "release" replaces.
func watching(t *testing.T, d *diary, address string) (g *lifecycle.Graph, web, release *lifecycle.Resource) {
	g = rolling(t, d, lifecycle.Rollout{Batch: 1}, lifecycle.Resource{
		Name: "release", Keys: keys("x"), Steps: []lifecycle.Step{d.each(lifecycle.OnUpdate, "publish")},
	})
	web, release = &g.Resources[0], &g.Resources[1]
	web.DependsOn, web.ReplaceTriggeredBy = []string{"release"}, []lifecycle.Watch{{Address: address}}
	release.Inputs = values("v", "2")
	return g, web, release
}

func TestRolloutThatAWatchBeganIsFinishedAfterAFailureOrAKill(t *testing.T) {
	for _, address := range []string{"release", "release[x]"} {
		var d diary
		g, web, _ := watching(t, &d, address)
		var atKill []state.Record
		web.Steps = append(web.Steps, do(func() error {
			atKill = records(t, g.State)
			return errBroken
		}))
		_, _ = applyFails(t, g)
		d.take()
		web.Steps = web.Steps[:len(web.Steps)-1]
		for _, store := range []state.Store{g.State, storeOf(t, atKill)} {
			g.State = store
			apply(t, g)
			assert.Equal(t, "start a, drain b, start b, drain c, start c, drain d, start d", d.story(), address)
			assert.True(t, plan(t, g).Empty())
		}
	}
}

func TestWatcherIsNotDueForAChangeThatNeverCameOrThatItNoLongerWatches(t *testing.T) {
	var d diary
	g, web, release := watching(t, &d, "release")
	release.Prepare = func(s lifecycle.Scope, _ *lifecycle.Resource) error {
		return map[bool]error{false: errBroken}[s.Planning]
	}
	_, _ = applyFails(t, g)
	release.Prepare, release.Inputs = nil, nil
	assert.True(t, plan(t, g).Empty())

	release.Inputs, d.broken = values("v", "2"), []string{"start a"}
	_, _ = applyFails(t, g)
	watches := web.ReplaceTriggeredBy
	web.ReplaceTriggeredBy, d.broken = nil, nil
	assert.Len(t, apply(t, g).Plan.Changes, 1)
	web.ReplaceTriggeredBy = watches
	assert.True(t, plan(t, g).Empty())
}
