package posix

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/purvey/purvey/communicator/internal/transfer"
)

// groups holds the arguments that commands are to be given, so that each
// command starts as few times as it can.
type groups map[string][]string

func (g groups) add(command, argument string) { g[command] = append(g[command], argument) }

func (s *script) runGroups(g groups) {
	for _, command := range slices.Sorted(maps.Keys(g)) {
		s.batches(command, g[command], "")
	}
}

// stage writes what creates the stages, and removes them however the script ends.
func (s *script) stage(plan *transfer.Plan) {
	s.line("pv_discard() { cd /")
	s.batches("rm -rf", plan.Stages, "")
	s.line("}; pv_guard")
	s.batches("pv_stage", plan.Stages, "")
	s.makeSetgidDirs(plan.Items)
	s.line("umask 077")
}

// makeSetgidDirs creates them with their permissions, each before what it holds.
func (s *script) makeSetgidDirs(items []transfer.Item) {
	var alike []string
	var perm fs.FileMode
	flush := func() {
		s.batches(fmt.Sprintf("umask %03o; pv_mkdirs", fs.ModePerm&^perm), alike, "")
		alike = nil
	}
	for _, item := range items {
		if !item.IsNewSetgidDir() {
			continue
		}
		if item.StagedPerm() != perm {
			flush()
			perm = item.StagedPerm()
		}
		alike = append(alike, item.Staged)
	}
	flush()
}

// commit writes what carries out plan once its files are staged. Those in
// staged have their modes already, but for what a default ACL rules out.
func (u *upload) commit(s *script, plan *transfer.Plan, staged map[string]fs.FileMode) {
	var dirs []string
	oldOwners, carries, creations, replacements := groups{}, groups{}, groups{}, groups{}
	for _, item := range plan.Items {
		_, name := transfer.Split(item.Staged)
		if item.Action != transfer.Keep && item.Entry.Mode.IsDir() {
			dirs = append(dirs, item.Staged)
		}
		switch item.Action {
		case transfer.Create:
			creations.add("pv_create "+quote(item.Stage), "./"+name)
		case transfer.Replace:
			oldOwners.add("pv_chown "+quote(item.Old.Owner), item.Staged)
			carries.add("pv_carry "+quote(item.Stage), "../"+name)
			replacements.add("pv_replace "+quote(item.Stage), "./"+name)
		case transfer.Keep, transfer.Ride, transfer.Overwrite:
		}
	}
	s.batches("pv_mkdirs", dirs, "")
	s.runGroups(oldOwners)
	s.runGroups(carries)
	s.apply(plan.Before, staged)

	s.line("pv_commit")
	s.remove(plan.Obstacles)
	for _, item := range plan.Items {
		if item.SetsAside() {
			s.line("pv_set_aside %s %s", quote(item.Path), quote(item.Aside()))
		}
	}
	s.runGroups(creations)
	s.labelParent(u.newParent)
	s.runGroups(replacements)
	for _, item := range plan.Items {
		if item.Action == transfer.Replace || item.Action == transfer.Overwrite {
			s.overwrite(item)
		}
	}
	s.remove(plan.Surplus)
	s.apply(plan.After, nil)
}

func (s *script) labelParent(newParent string) {
	if newParent != "" {
		dir, _ := transfer.Split(newParent)
		s.line("pv_label %s %s", quote(dir), quote(newParent))
	}
}

// apply sets owners before modes, as chown clears the setuid bit.
func (s *script) apply(settings []transfer.Setting, staged map[string]fs.FileMode) {
	owners := groups{}
	modes := map[string]groups{} // by the stage that limits them
	// Children first, as a directory's new mode may shut us out of it.
	for _, set := range slices.Backward(settings) {
		if set.Owner != "" {
			owners.add("pv_chown "+quote(set.Owner), set.Path)
		}
		if !set.SetMode {
			continue
		}
		if modes[set.LimitedBy] == nil {
			modes[set.LimitedBy] = groups{}
		}
		commands := modes[set.LimitedBy]
		_, hasMode := staged[set.Path]
		switch {
		case set.LimitedBy == "":
			commands.add("pv_chmod "+octalMode(set), set.Path)
		case !hasMode:
			commands.add("pv_chmod_within "+octalMode(set), set.Path)
		}
		// Limiting a directory at the top of its stage covers all that it holds.
		if dir, _ := transfer.Split(set.Path); len(staged) > 0 && dir == set.LimitedBy+"/" {
			commands.add("pv_limit", set.Path)
		}
	}
	s.runGroups(owners)
	for _, stage := range slices.Sorted(maps.Keys(modes)) {
		if stage != "" {
			s.line("pv_find_limit %s", quote(stage))
		}
		s.runGroups(modes[stage])
	}
}

// octalMode is empty if set gives no mode.
func octalMode(set transfer.Setting) string {
	if !set.SetMode {
		return ""
	}
	return fmt.Sprintf("%o", transfer.UnixMode(set.Mode))
}

func (s *script) overwrite(item transfer.Item) {
	before, after, undo := item.InPlace()
	mayRename := ""
	if item.Action == transfer.Replace {
		mayRename = "yes"
	}
	s.WriteString("pv_overwrite")
	for _, argument := range []string{
		item.Staged, item.Path, item.Aside(), mayRename,
		before.Owner, octalMode(before), octalMode(after), undo.Owner, octalMode(undo),
	} {
		s.WriteString(" " + quote(argument))
	}
	s.WriteByte('\n')
}

// remove names each file and directory, so it cannot reach what was not listed.
func (s *script) remove(surplus []transfer.Leftover) {
	var files, dirs []string
	for _, leftover := range surplus {
		if leftover.IsDir {
			dirs = append(dirs, leftover.Path)
		} else {
			files = append(files, leftover.Path)
		}
	}
	s.batches("pv_make_writable", dirs, "")
	s.batches("pv_delete rm -f", files, "")
	s.batches("pv_delete rmdir", dirs, "")
}
