package posix

import (
	"context"
	"io"
	"io/fs"
	"sync"

	"github.com/purvey/purvey/communicator/internal/transfer"
)

// delivery is the sending of an upload's files. Each lane takes parcels from one
// queue for as long as there are any, so none waits for a lane that is slow to
// start. The main lane then commits.
type delivery struct {
	*upload
	plan     *transfer.Plan
	queue    *parcelQueue
	meter    *linkMeter
	sums     sumTool
	archiver *archiver // may be nil
	shared   bool      // what is read is remembered for other uploads

	ctx  context.Context //nolint:containedctx // it is the delivery's lifetime, which the lanes join
	fail context.CancelCauseFunc

	total int64 // weight

	mu                  sync.Mutex
	unsent, unconfirmed int64         // weight
	progress            chan struct{} // one of those has fallen
}

func (u *upload) deliverInLanes(ctx context.Context, plan *transfer.Plan, files []transfer.Item, total int64) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &delivery{
		upload: u, plan: plan, meter: newLinkMeter(), sums: chooseSumTool(u.tools), shared: total <= transfer.MaxShared,
		ctx: ctx, fail: fail, total: total, unsent: total, unconfirmed: total, progress: make(chan struct{}, 1),
	}
	d.archiver = u.newArchiver(plan, files)
	d.queue = newParcelQueue(files, total, d.isChecked())
	var commit string
	prepared := make(chan struct{})
	go func() {
		defer close(prepared)
		var err error
		commit, err = d.commitScript(files, total)
		if err != nil {
			fail(err)
		}
	}()

	main := newLane(u.main, u.Stage)
	main.start(total > parcelWeight, func(w io.Writer) error {
		d.meter.noteRoundTrip()
		if err := d.tellStages(main, w); err != nil {
			return err
		}
		if err := d.carry(main, w); err != nil {
			return err
		}
		if err := main.awaitClose(ctx, w, prepared); err != nil {
			return err
		}
		if err := d.awaitOthers(main, w); err != nil {
			return err
		}
		u.spares.dismiss()
		if err := ctx.Err(); err != nil {
			return err
		}
		return main.writeScript(w, commit)
	})
	// Behind the spares' data, that request would leave the main session silent.
	u.main.afterWrites(func() { u.spares.send(d) })
	if err := main.wait(ctx); err != nil {
		fail(err) // unless another lane has failed first
		return context.Cause(ctx)
	}
	return nil
}

// isChecked reports whether files may be sent in parts or compressed, which only
// a checksum can vouch for.
func (d *delivery) isChecked() bool { return !d.plain && d.sums != "" }

func (d *delivery) mayCompress() bool { return d.isChecked() && d.tools["gzip"] }

// commitScript begins with the checks of the large files. They are summed in a
// reading of their own, so parts of different versions could not pass.
func (d *delivery) commitScript(files []transfer.Item, total int64) (string, error) {
	s := new(script)
	s.line("exec </dev/null")
	if total > pulseAbove {
		s.line("pv_pulse")
	}
	for _, item := range files {
		if !isLarge(item) {
			continue
		}
		if !d.isChecked() {
			s.checkSizes([]transfer.Item{item})
			continue
		}
		sum, err := d.sums.ofEntry(d.ctx, item.Entry)
		if err != nil {
			return "", err
		}
		s.checkSum(d.sums, sum, []transfer.Item{item})
	}
	var staged map[string]fs.FileMode
	if d.archiver != nil && len(d.archiver.modes) > 0 {
		staged = d.archiver.modes
		s.checkCount(d.archiver.stage, files)
	}
	d.commit(s, d.plan, staged)
	s.line("exit 0")
	return s.String(), nil
}

// tellStages makes the lane create the stages, and remove them if it is cut short.
func (d *delivery) tellStages(l *lane, w io.Writer) error {
	if l.staged {
		return nil
	}
	l.staged = true
	s := new(script)
	s.stage(d.plan)
	return l.writeScript(w, s.String())
}

// carry sends parcels on l until none is left.
func (d *delivery) carry(l *lane, w io.Writer) error {
	for {
		if err := l.awaitRoom(d.ctx, w, d.queue.drained); err != nil {
			return err
		}
		p, ok := d.queue.next(d.ctx, l.session == d.main, 1+d.spares.alive(), d.mayCompress() && !d.meter.isFast())
		if !ok {
			return nil
		}
		if err := d.tellStages(l, w); err != nil {
			return err
		}
		if p.isLast {
			if err := d.awaitLastTurn(l, w, p); err != nil {
				return err
			}
		}
		if err := d.sendParcel(l, w, p); err != nil {
			return err
		}
		d.count(&d.unsent, p)
	}
}

func (d *delivery) count(left *int64, p parcel) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*left -= p.weight
	select {
	case d.progress <- struct{}{}:
	default:
	}
}

// awaitLastTurn returns when all parcels but last have been sent, and the host has
// begun to confirm them. It then has last to work on while the commit travels.
func (d *delivery) awaitLastTurn(main *lane, w io.Writer, last parcel) error {
	return d.awaitLeft(main, w, func(unsent, unconfirmed int64) bool {
		_, own := main.load()
		othersBusy := unconfirmed > own+last.weight
		return unsent == last.weight && (unconfirmed < d.total || !othersBusy)
	})
}

// awaitOthers returns when the source has been read to its end, and the host has
// confirmed all but the main lane's own parcels, which it takes before the commit.
func (d *delivery) awaitOthers(main *lane, w io.Writer) error {
	return d.awaitLeft(main, w, func(unsent, unconfirmed int64) bool {
		_, own := main.load()
		return unsent == 0 && unconfirmed == own
	})
}

// awaitLeft keeps the main lane busy until the weight that is left is as wanted.
func (d *delivery) awaitLeft(main *lane, w io.Writer, wanted func(unsent, unconfirmed int64) bool) error {
	for {
		d.mu.Lock()
		unsent, unconfirmed := d.unsent, d.unconfirmed
		d.mu.Unlock()
		if wanted(unsent, unconfirmed) {
			return d.ctx.Err()
		}
		if err := main.await(d.ctx, w, d.progress, nil); err != nil {
			return err
		}
	}
}
