package lifecycle

import (
	"sync"

	"github.com/purvey/purvey/lifecycle/internal/commit"
	"github.com/purvey/purvey/lifecycle/state"
)

// A ledger is the state during an apply. An action owns all of its object's
// record but the host keys. Those are the ledger's, since logins add them from
// other goroutines, and one object's step may take them from all.
type ledger struct {
	*commit.Journal

	// departing has the IDs of the objects that the plan simply drops at its
	// start. They do not vouch for a key to new objects, or it would be left to
	// chance whether a replacement starts afresh.
	departing map[string]bool

	mu      sync.Mutex
	records map[string]*state.Record // by ID; replaced, never changed
	knowers knowers
}

func newLedger(c *course, save commit.Save) *ledger {
	l := &ledger{
		Journal: commit.New(save), departing: map[string]bool{},
		records: make(map[string]*state.Record, c.decisions), knowers: knowers{},
	}
	for _, g := range c.groups {
		for _, r := range g.records {
			l.records[r.ID] = r
			l.knowers.add(r)
		}
		for d := range g.all() {
			if d.destroyed == early && d.batch == 0 && !d.runsDestroySteps() {
				l.departing[d.old.ID] = true
			}
		}
	}
	return l
}

// write notes changes that are to be saved together.
func (l *ledger) write(put []state.Record, remove ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	written := make([]*state.Record, len(put))
	for i, r := range put {
		r.HostKeys = nil
		if latest := l.records[r.ID]; latest != nil {
			r.HostKeys = latest.HostKeys
		}
		l.records[r.ID] = &r
		written[i] = &r
	}
	for _, id := range remove {
		if latest := l.records[id]; latest != nil {
			l.knowers.remove(latest)
			delete(l.records, id)
		}
	}
	l.Write(written, remove)
}

func (l *ledger) put(records ...state.Record) { l.write(records) }

func (l *ledger) remove(id string) { l.write(nil, id) }

// markTriggered sets Triggered on those of the objects that are still there.
// They depend on the caller's, so no action of theirs is under way.
func (l *ledger) markTriggered(ids []string) {
	if len(ids) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var marked []*state.Record
	for _, id := range ids {
		latest := l.records[id]
		if latest == nil || latest.Triggered {
			continue
		}
		r := new(*latest)
		r.Triggered = true
		l.records[id] = r
		marked = append(marked, r)
	}
	l.Write(marked, nil)
}

// latest returns nil for an object that is gone.
func (l *ledger) latest(id string) *state.Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.records[id]
}
