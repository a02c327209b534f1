package posix

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/purvey/purvey/communicator"
	"github.com/purvey/purvey/communicator/internal/transfer"
)

const (
	fileCost = 1024 // what a file adds to an archive, roughly

	// Data up to inlineWeight goes inside the commit's script, saving a round trip.
	inlineWeight = 32<<10 + fileCost

	// A survey that takes longer than nearSurvey is waiting for the link.
	nearSurvey = 20 * time.Millisecond

	// cleanupLimit is how long a failed upload waits for its stages to be removed.
	cleanupLimit = 2 * time.Second
)

func weight(entries []communicator.Entry) (total int64) {
	for _, entry := range entries {
		total += entry.Size + fileCost
	}
	return total
}

// readAhead reads and compresses the source while a far host starts a shell and
// is surveyed. What it has done by then is remembered for the sending.
func (u *upload) readAhead(ctx context.Context) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	total := weight(u.Manifest.Entries)
	if u.Manifest.DryRun || total <= inlineWeight || total > transfer.MaxShared {
		return stop
	}
	time.AfterFunc(nearSurvey, func() {
		for _, entry := range u.Manifest.Entries {
			if entry.Version() == "" || entry.Size > parcelWeight {
				continue
			}
			piece, err := transfer.Load(ctx, entry, 0, entry.Size, true)
			if err != nil {
				return // the sending meets it again
			}
			if transfer.Compressible([]transfer.Piece{piece}) {
				piece.Gzip()
			}
		}
	})
	return stop
}

// deliver sends the files of plan, and commits it.
func (u *upload) deliver(ctx context.Context, plan *transfer.Plan) error {
	var files []transfer.Item
	var total int64
	for _, item := range plan.Items {
		if item.IsFile() {
			files = append(files, item)
			total += item.Entry.Size + fileCost
		}
	}
	var err error
	if total <= inlineWeight {
		err = u.deliverInline(ctx, plan, files)
	} else {
		err = u.deliverInLanes(ctx, plan, files, total)
	}
	if err != nil && !u.main.reusable {
		u.main.finish(time.Now().Add(cleanupLimit))
	}
	return err
}

func (u *upload) deliverInline(ctx context.Context, plan *transfer.Plan, files []transfer.Item) error {
	s := uploadScript()
	if isLoneOpenFile(plan) {
		item := files[0]
		if err := u.defineData(ctx, s, item); err != nil {
			return err
		}
		s.line("pv_discard() { rm -f %s; }; pv_guard", quote(item.Stage))
		s.line("pv_place_alone %s %s %d", quote(item.Stage), quote(item.Path), item.Entry.Size)
		s.labelParent(u.newParent)
		_, err := u.main.ask(ctx, s.String())
		return err
	}
	s.stage(plan)
	s.makeDirs(files)
	for _, item := range files {
		if err := u.defineData(ctx, s, item); err != nil {
			return err
		}
		s.line("pv_write %s %s", quote(item.Staged), quote(item.Path))
	}
	s.checkSizes(files)
	u.commit(s, plan, nil)
	_, err := u.main.ask(ctx, s.String())
	return err
}

// isLoneOpenFile reports whether all that plan does is to create one file that
// anyone may read, as most uploads do.
func isLoneOpenFile(plan *transfer.Plan) bool {
	if len(plan.Items) != 1 || plan.Items[0].Action != transfer.Create {
		return false
	}
	item := plan.Items[0]
	usual := transfer.Setting{Path: item.Staged, Mode: 0o644, SetMode: true, LimitedBy: item.Stage}
	return item.IsFile() && plan.Before[0] == usual
}

// defineData writes the function pv_data, which prints the file.
func (u *upload) defineData(ctx context.Context, s *script, item transfer.Item) error {
	piece, err := transfer.Load(ctx, item.Entry, 0, item.Entry.Size, true)
	if err != nil {
		return err
	}
	s.line("pv_data() { %s; }", printf(string(piece.Data)))
	u.Manifest.Advance(item.Entry.Size, 1)
	return nil
}

// makeDirs writes what creates the new directories in which files are staged.
func (s *script) makeDirs(files []transfer.Item) {
	var dirs []string
	for _, item := range files {
		if item.Action == transfer.Ride {
			dir, _ := transfer.Split(item.Staged)
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	s.batches("pv_mkdirs", slices.Compact(dirs), "")
}

// checkSizes takes no more files than one command can.
func (s *script) checkSizes(files []transfer.Item) {
	if len(files) == 0 {
		return
	}
	var sizes []string
	for _, item := range files {
		sizes = append(sizes, fmt.Sprint(item.Entry.Size))
	}
	s.line("pv_check_sizes %s %s", quote(strings.Join(sizes, "\n")), stagedWords(files))
}

// checkSum takes no more files than one command can.
func (s *script) checkSum(tool sumTool, sum string, files []transfer.Item) {
	s.line("pv_check_sum %s %s %s", tool, sum, stagedWords(files))
}

func stagedWords(files []transfer.Item) string {
	var words []string
	for _, item := range files {
		words = append(words, quote(item.Staged))
	}
	return strings.Join(words, " ")
}
