package transfer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"path"
	"strconv"

	"github.com/purvey/purvey/communicator"
)

// Planner holds what a plan depends on besides the host's files.
type Planner struct {
	Manifest *communicator.Manifest
	Source   communicator.Source

	// Stage is the name of this upload's stage directories. See [StageName].
	Stage string

	// TempDir is where to stage what has no room beside it. If it is empty,
	// such files are refused.
	TempDir string
}

// Plan takes what was found for each entry, and the result of
// [Planner.Leftovers]. Entries past the end of found are missing.
func (p Planner) Plan(ctx context.Context, found []Found, leftovers []Leftover) (*Plan, error) {
	b := builder{Planner: p, dirs: map[string]Item{}, placed: map[string]Item{}, linked: map[string]Item{}, stages: map[string]bool{}}
	for i, entry := range p.Manifest.Entries {
		var f Found
		if i < len(found) {
			f = found[i]
		}
		if err := b.add(ctx, entry, f); err != nil {
			return nil, err
		}
	}
	for _, leftover := range leftovers {
		b.plan.Changes.Removed = append(b.plan.Changes.Removed, reported(leftover.name, leftover.IsDir))
		if leftover.displaced {
			b.plan.Obstacles = append(b.plan.Obstacles, leftover)
		} else {
			b.plan.Surplus = append(b.plan.Surplus, leftover)
		}
	}
	return &b.plan, nil
}

type builder struct {
	Planner
	plan   Plan
	dirs   map[string]Item // by the entry's path
	placed map[string]Item // by the host's path
	linked map[string]Item // by Found.SharedID
	stages map[string]bool
}

func (b *builder) add(ctx context.Context, entry communicator.Entry, f Found) error {
	parent := b.dirs[path.Dir(entry.Path)]
	if f.Path == "" {
		f.Path = Join(parent.Path, path.Base(entry.Path))
	}
	item, twice := b.placed[f.Path] // links on the host can lead two entries to one place
	if !twice {
		item = Item{Entry: entry, Old: f, Path: f.Path, setgid: f.Setgid || f.Kind != Dir && parent.setgid}
		if err := b.chooseAction(&item, parent); err != nil {
			return err
		}
		if err := b.checkOtherNames(ctx, item); err != nil {
			return err
		}
		b.chooseOwnerAndMode(&item)
		b.addSettings(item)
		b.noteChange(item)
		b.placed[f.Path] = item
		b.plan.Items = append(b.plan.Items, item)
	}
	switch {
	case item.Entry.Mode.IsDir() != entry.Mode.IsDir():
		return fmt.Errorf("%s: links lead both a file and a directory there", f.Path)
	case entry.Mode.IsDir():
		b.dirs[entry.Path] = item
	case twice:
		b.Manifest.Advance(entry.Size, 1)
		return requireEqual(ctx, item.Entry, entry, "a link leads both to "+item.Path+": remove the link, or set Delete")
	case item.Action == Keep:
		b.Manifest.Advance(entry.Size, 1)
	}
	return nil
}

// checkOtherNames refuses to give two names of one old file different bytes.
func (b *builder) checkOtherNames(ctx context.Context, item Item) error {
	if item.Old.SharedID == "" || item.Displaces {
		return nil
	}
	first, seen := b.linked[item.Old.SharedID]
	if !seen {
		b.linked[item.Old.SharedID] = item
		return nil
	}
	if first.Old.Same && item.Old.Same {
		return nil
	}
	return requireEqual(ctx, first.Entry, item.Entry, first.Path+" and "+item.Path+" are hard links to one file: remove one of them")
}

// requireEqual fails unless two entries have the same bytes. The reason says why they must.
func requireEqual(ctx context.Context, first, second communicator.Entry, reason string) error {
	firstDigest, err := EntryDigest(ctx, first)
	if err != nil {
		return err
	}
	secondDigest, err := EntryDigest(ctx, second)
	if err != nil {
		return err
	}
	if firstDigest != secondDigest {
		return fmt.Errorf("%s and %s differ in the source, but %s", first.Path, second.Path, reason)
	}
	return nil
}

func (b *builder) chooseAction(item *Item, parent Item) error {
	old, isDir := item.Old, item.Entry.Mode.IsDir()
	dir, name := Split(item.Path)
	mayDisplace := b.Manifest.Delete && item.Entry.Path != "."
	inTheWay := isInTheWay(old.Kind, isDir) || old.Kind == Device && mayDisplace
	switch {
	case parent.Staged != "":
		item.Action, item.Stage, item.Staged = Ride, parent.Stage, Join(parent.Staged, name)
		return nil
	case inTheWay && !mayDisplace:
		return wrongKind(*item)
	case inTheWay, old.Kind == Missing:
		if old.Closed {
			return b.denied("create", item.Path)
		}
		item.Action, item.Displaces = Create, inTheWay
	case isDir, old.Same:
		return nil
	case old.Kind == Device && (b.Source.Mode != 0 || b.Source.Owner != ""):
		return fmt.Errorf("%s is a device, whose mode and owner an upload does not change: remove any link that leads there, or leave out Mode and Owner", item.Path)
	case old.ReadOnly && (old.Foreign || old.Kind == Device):
		return b.denied("replace", item.Path)
	case old.Closed && b.TempDir == "", old.Kind == Device && b.TempDir == "":
		return fmt.Errorf("%s cannot be replaced whole, as no copy can be staged beside it: %w", item.Path, fs.ErrPermission)
	case old.Closed, old.Kind == Device:
		item.Action = Overwrite
		dir, name = b.TempDir, b.Stage+strconv.Itoa(len(b.plan.Items))
	case old.Foreign, old.SharedID != "":
		item.Action = Overwrite
	default:
		item.Action = Replace
	}
	item.Stage = b.stageIn(dir)
	item.Staged = Join(item.Stage, name)
	return nil
}

// isInTheWay reports whether what is of that kind cannot be a file or, if isDir,
// a directory. Writing into a pipe would wait for ever for a reader.
func isInTheWay(kind Kind, isDir bool) bool {
	if kind == Missing {
		return false
	}
	if isDir {
		return kind != Dir
	}
	return kind != File && kind != Device
}

func wrongKind(item Item) error {
	switch {
	case item.Old.Kind == Pipe:
		return fmt.Errorf("%s is a pipe or a socket: remove it, or feed it from a command's Stdin", item.Path)
	case item.Entry.Path != "." && item.Entry.Mode.IsDir():
		return fmt.Errorf("%s exists and is not a directory, as it is in the source: remove it, or set Delete", item.Path)
	case item.Entry.Path != ".":
		return fmt.Errorf("%s is a directory, and a file in the source: remove it, or set Delete", item.Path)
	case item.Entry.Mode.IsDir():
		return fmt.Errorf("%s exists and is not a directory, as the source is: name another destination", item.Path)
	}
	return fmt.Errorf("%s is a directory: add the file's name to the destination", item.Path)
}

// denied is the error for what the writing user may not do.
func (p Planner) denied(verb, name string) error {
	advice := "to write as root, give the upload Sudo"
	if p.Source.User != "" {
		advice = "the user " + p.Source.User + " may not write there"
	} else if p.Source.Sudo {
		advice = "not even root may, so the file system may be read-only"
	}
	return fmt.Errorf("%s %s: %w: %s", verb, name, fs.ErrPermission, advice)
}

func (b *builder) stageIn(dir string) string {
	stage := Join(dir, b.Stage)
	if !b.stages[stage] {
		b.stages[stage] = true
		b.plan.Stages = append(b.plan.Stages, stage)
	}
	return stage
}

func (i Item) isNew() bool { return i.Action == Create || i.Action == Ride }

func (b *builder) chooseOwnerAndMode(item *Item) {
	isDir := item.Entry.Mode.IsDir()
	onlyReceives := isDir && item.Entry.Path == "." && b.Manifest.Name == ""
	if item.isNew() || !item.Old.Owned && !onlyReceives {
		item.owner = b.Source.Owner
	}
	switch {
	case item.isNew() && isDir && item.setgid:
		item.mode = item.Entry.Mode.Perm() | fs.ModeSetgid
	case item.isNew(), !isDir && b.Source.Mode != 0:
		item.mode = item.Entry.Mode &^ fs.ModeDir
	case item.owner != "":
		// As chown does: the old owner's choice must not lend the new one's rights.
		item.mode = item.Old.Mode &^ (fs.ModeSetuid | fs.ModeSetgid)
	default:
		item.mode = item.Old.Mode
	}
}

func (b *builder) addSettings(item Item) {
	isDir := item.Entry.Mode.IsDir()
	set := Setting{Path: item.Staged, Owner: item.owner, Mode: item.mode, SetMode: true}
	if item.isNew() && (isDir || b.Source.Mode == 0) {
		set.LimitedBy = item.Stage
	}
	switch item.Action {
	case Overwrite: // see Item.InPlace
	case Keep:
		set.Path = item.Path
		set.SetMode = !isDir && (item.mode != item.Old.Mode || item.owner != "" && b.Source.Mode != 0)
		if set.SetMode || set.Owner != "" {
			b.plan.After = append(b.plan.After, set)
		}
	case Create, Ride, Replace:
		if isDir && set.Mode&0o700 != 0o700 {
			// A directory can be neither moved nor cleared up until it is writable.
			b.plan.After = append(b.plan.After, Setting{Path: item.Path, Mode: set.Mode, SetMode: true, LimitedBy: item.Stage})
			set.Mode |= 0o700
		}
		b.plan.Before = append(b.plan.Before, set)
	}
}

func (b *builder) noteChange(item Item) {
	changes, isDir := &b.plan.Changes, item.Entry.Mode.IsDir()
	name := reported(item.Entry.Path, isDir)
	switch {
	case item.Displaces && isDir:
		changes.Removed = append(changes.Removed, item.Entry.Path)
		changes.Added = append(changes.Added, name)
	case item.Displaces && item.Old.Kind == Link:
		changes.Changed = append(changes.Changed, name)
	case item.isNew():
		changes.Added = append(changes.Added, name)
	case item.Action != Keep, item.owner != "", item.mode != item.Old.Mode:
		changes.Changed = append(changes.Changed, name)
	}
}

// reported spells a name as [communicator.Manifest.Report] takes it.
func reported(name string, isDir bool) string {
	if isDir {
		return name + "/"
	}
	return name
}

// shortHash stands for text in a file's name.
func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
