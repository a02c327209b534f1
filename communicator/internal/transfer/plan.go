// Package transfer decides how an upload changes a host, and carries that out
// on any file system that is reached call by call.
//
// Everything is first written in a private stage directory beside its
// destination, so on the same file system. What is new is then renamed into
// place, a directory with all that it holds. An old file is replaced by a
// rename only if the staged copy can be made the same file in all but its
// bytes. Otherwise the copy is written over it.
package transfer

import (
	"crypto/rand"
	"errors"
	"io/fs"

	"github.com/purvey/purvey/communicator"
)

// Kind is what a path holds on the host.
type Kind int

// The kinds.
const (
	Missing Kind = iota
	File
	Dir
	Device
	Pipe // or a socket
	Link // found only by an upload with Delete; any other looks where it leads
)

// Found is what the host has where one entry of a manifest is to go. Whatever
// is below something other than a Dir is Missing.
type Found struct {
	// Path is where the entry goes, with links resolved. Except for the first
	// entry, empty means under its own name in its parent.
	Path string
	Kind Kind

	Closed bool // nothing may be created beside it
	Setgid bool // a directory here has, or would inherit, that bit
	Owned  bool // it already has the source's Owner

	// The rest describes a File.
	Mode     fs.FileMode
	Owner    string // "uid:gid", or empty where files have no such owner
	Foreign  bool   // a new file could not be given that owner
	ReadOnly bool   // it may not be written as it is
	SharedID string // the same under each of its names, or empty if it has only one
	Same     bool   // it already holds the entry's bytes
}

// Action is how an item reaches its place.
type Action int

// The actions.
const (
	// Keep is for what is there already.
	Keep Action = iota

	// Create renames something new from its stage.
	Create

	// Ride is for what moves inside a new directory.
	Ride

	// Replace gives the staged copy the old file's ACL, label and attributes,
	// and renames it. Where the host cannot do either, it is as Overwrite. Only
	// a running program, which nobody may write, is then renamed without them.
	Replace

	// Overwrite writes the staged copy over the old file, one upload at a time.
	Overwrite
)

// Item is one entry of a [Plan].
type Item struct {
	Entry  communicator.Entry
	Action Action
	Old    Found

	// Path is where it goes, and Staged where in Stage it is written first.
	Path, Staged, Stage string

	// Displaces means that Old is in the way. A directory is then among the plan's
	// Obstacles, and anything else is first moved into the stage.
	Displaces bool

	owner  string // empty if it stays, or is the writer's
	mode   fs.FileMode
	setgid bool
}

// IsFile reports whether the item has bytes to send.
func (i Item) IsFile() bool { return i.Action != Keep && !i.Entry.Mode.IsDir() }

// IsNewSetgidDir reports whether the item is a directory that is to inherit that
// bit. It must be created with its permissions: chmod drops the bit for a user
// who is not in the directory's group.
func (i Item) IsNewSetgidDir() bool { return i.isNew() && i.Entry.Mode.IsDir() && i.setgid }

// StagedPerm is what a new directory has until it is in place.
func (i Item) StagedPerm() fs.FileMode { return i.mode.Perm() | 0o700 }

// SetsAside reports whether Old is first moved to [Item.Aside].
func (i Item) SetsAside() bool { return i.Displaces && i.Old.Kind != Dir }

// Aside is where in the stage the item's old self is kept until the upload ends.
func (i Item) Aside() string {
	_, stageName := Split(i.Stage)
	return Join(i.Stage, stageName+"-"+shortHash(i.Path))
}

// InPlace returns what to set before the item is written over the old file, and
// afterwards if that has succeeded or failed. Meanwhile the file has only the
// permissions that both its old bytes and its new ones may have.
func (i Item) InPlace() (before, succeeded, failed Setting) {
	const runsAsOwner = fs.ModeSetuid | fs.ModeSetgid // writing may clear these
	before = Setting{Path: i.Path, Owner: i.owner, Mode: i.mode&i.Old.Mode&^runsAsOwner | 0o200}
	before.SetMode = i.mode != i.Old.Mode || i.Old.ReadOnly && !i.Old.Foreign
	endWith := func(mode fs.FileMode) Setting {
		differs := before.SetMode && before.Mode != mode
		mayBeCleared := mode&runsAsOwner != 0 && !i.Old.Foreign
		return Setting{Path: i.Path, Mode: mode, SetMode: differs || mayBeCleared}
	}
	succeeded, failed = endWith(i.mode), endWith(i.Old.Mode)
	if i.owner != "" {
		failed.Owner = i.Old.Owner
	}
	return before, succeeded, failed
}

// Setting gives a path an owner, unless that is empty, and then a mode, if SetMode.
type Setting struct {
	Path    string
	Owner   string
	Mode    fs.FileMode
	SetMode bool

	// LimitedBy, unless empty, is a stage. Group and others get no more of Mode
	// than the default ACL of that directory gives to what is created in it.
	LimitedBy string
}

// Plan is an upload's work, in this order: create Stages, write Items there,
// give each Replace its old file's owner and attributes, apply Before, remove
// Obstacles, move Items, remove Surplus, apply After from its end, and remove Stages.
type Plan struct {
	Stages        []string
	Items         []Item
	Before, After []Setting

	// These have what a directory holds before the directory. Obstacles are the
	// directories that stand where files are to go.
	Obstacles, Surplus []Leftover

	// Changes is as [communicator.Manifest.Report] takes it.
	Changes communicator.Changes
}

// StagePrefix begins the name of everything that an upload keeps on a host for a while.
const StagePrefix = ".purvey-"

// StageName returns a name that no other upload uses.
func StageName() string { return StagePrefix + rand.Text()[:16] }

// ErrRaced means that a directory that was to be new was created meanwhile, as
// by another upload. Planning again merges with it.
var ErrRaced = errors.New("a directory was created while it was being uploaded")

// Outcome gathers what the attempts at one upload have done.
type Outcome struct {
	// Root is whichever of the paths from [communicator.Manifest.Place] was chosen.
	Root    string
	changes communicator.Changes
}

// Add counts the changes of a plan, even if it is to be carried out only in
// part: the next attempt would not find them again.
func (o *Outcome) Add(plan *Plan) {
	o.changes.Added = append(o.changes.Added, plan.Changes.Added...)
	o.changes.Changed = append(o.changes.Changed, plan.Changes.Changed...)
	o.changes.Removed = append(o.changes.Removed, plan.Changes.Removed...)
}

// Repeat calls attempt until it has not raced, a few times at most, and reports
// the outcome of a success.
func Repeat(m *communicator.Manifest, attempt func(*Outcome) error) error {
	var outcome Outcome
	err := attempt(&outcome)
	for tries := 0; tries < 8 && errors.Is(err, ErrRaced); tries++ {
		err = attempt(&outcome)
	}
	if err == nil {
		m.Report(outcome.Root, outcome.changes)
	}
	return err
}
