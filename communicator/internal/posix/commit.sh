# shellcheck shell=sh disable=SC2154 # prelude.sh sets pv_mark and pv_tmp
# Functions that put the staged files of an upload in place. They go with
# upload.sh and receive.sh.

# pv_commit marks the point after which an upload is finished whatever happens
# to the link.
pv_commit() {
	trap '' HUP PIPE TERM
	pv_copier=''
}

pv_has_selinux() { [ -e /sys/fs/selinux/enforce ]; }

# pv_use_sbin lets the administrator's tools be found. It adds to PATH only once.
pv_use_sbin() { PATH=${PATH%:/usr/sbin:/sbin}:/usr/sbin:/sbin; }

# pv_chown gives files the owner $1.
pv_chown() {
	why=$(chown -h "$@" 2>&1) && return
	[ "$(id -u)" = 0 ] || why="${why%%
*} (to set an owner, give the upload Sudo)"
	pv_fail "$why"
}

pv_chmod() { chmod "$@" || exit; }

# pv_find_limit finds out what the default ACL of the stage $1, if it has one,
# lets a new file's group and others do. Whoever may read may also run.
pv_find_limit() {
	umask 0
	: >"$1/.$pv_mark" || exit
	umask 077
	limit=$(pv_stat %a %Lp "$1/.$pv_mark") || exit
	group_limit=$((limit / 10 % 10)) other_limit=$((limit % 10))
	group_limit=$((group_limit | group_limit >> 2)) other_limit=$((other_limit | other_limit >> 2))
}

# pv_chmod_within gives files the mode $1, less what pv_find_limit has ruled out.
pv_chmod_within() {
	mode=$(($1 / 100))$(($1 / 10 % 10 & group_limit))$(($1 % 10 & other_limit))
	shift
	# chmod would drop the setgid bit for a user who is not in the group. Such
	# directories are made with their mode, and all in one call are alike.
	if [ -g "$1" ] && [ "$(pv_stat %a %Mp%Lp "$1")" = "$mode" ]; then return; fi
	pv_chmod "$mode" "$@"
}

# pv_limit takes from files, and from all that they hold, what pv_find_limit has
# ruled out. Mostly that is nothing.
pv_limit() {
	if [ "$group_limit$other_limit" = 77 ]; then return; fi
	pv_chmod -R "g-$(pv_ruled_out "$group_limit"),o-$(pv_ruled_out "$other_limit")" "$@"
}

# pv_ruled_out prints the letters of the permissions that the digit $1 lacks.
pv_ruled_out() {
	[ $(($1 & 4)) != 0 ] || printf r
	[ $(($1 & 2)) != 0 ] || printf w
	[ $(($1 & 1)) != 0 ] || printf x
}

# pv_is_marked reports whether ls shows an ACL, or on macOS attributes, for $1.
pv_is_marked() {
	case $(ls -ld "$1") in ??????????[+@]*) return 0 ;; esac
	return 1
}

# pv_carry gives the files named after $1, in the stage $1, all the attributes
# of the old files above it. If it cannot, they will be written over those.
pv_carry() {
	cd "$1" || exit
	shift
	pv_copy_attributes "$@" >/dev/null 2>&1 || : >".$pv_mark.in-place" || exit
}

# pv_copy_attributes takes the old files, as ../NAME. Only GNU's cp copies all
# that there is. Without it, files pass if getfattr shows that there is nothing.
pv_copy_attributes() {
	case ${pv_copier:=$(cp --version 2>/dev/null || echo none)} in
	*'GNU coreutils'*) ;;
	*)
		attributes=$(getfattr -m - . "$@" 2>&1) && [ -z "$attributes" ]
		return
		;;
	esac
	# cp may leave an ACL that was inherited from the stage.
	if pv_is_marked .; then
		for old; do setfacl -b "${old#.}" || return; done
	fi
	kept=mode,xattr
	if pv_has_selinux; then kept=$kept,context; fi
	cp --attributes-only --preserve=$kept "$@" .
}

# pv_replace moves the files named after $1 up out of the stage $1, over the old
# ones. What stays behind, such as the copy of a mount point, is for pv_overwrite.
pv_replace() {
	cd "$1" || exit
	shift
	[ -e ".$pv_mark.in-place" ] || mv -f "$@" .. 2>/dev/null || :
}

# pv_create moves the new entries named after $1 up out of the stage $1.
pv_create() {
	cd "$1" || exit
	shift
	if ! why=$(mv -f "$@" .. 2>&1); then
		for entry; do
			if [ -d "$entry" ] && [ -d "../$entry" ]; then exit 75; fi
		done
		pv_fail "$why"
	fi
	cd .. || exit
	pv_label . "$@"
}

pv_set_aside() { mv -f "$1" "$2" || exit; }

# pv_make_writable lets read-only directories of the user's own be emptied.
pv_make_writable() {
	for dir; do [ -w "$dir" ] || chmod u+w "$dir" 2>/dev/null; done
}

# pv_delete runs its arguments, a command that removes files.
pv_delete() {
	why=$("$@" 2>&1) && return
	why=${why%%
*}
	case $why in *'Permission denied'*) pv_fail "$why (to remove it, give the upload Sudo)" 77 ;; esac
	pv_fail "$why"
}

# pv_label gives new entries of the directory $1 the labels of their paths, if $1
# has its own. Under a label that someone has chosen, they keep what they inherit.
pv_label() {
	pv_has_selinux || return 0
	pv_use_sbin
	if differences=$(restorecon -n -v "$1" 2>&1) && [ -z "$differences" ]; then
		shift
		restorecon -R "$@" >/dev/null 2>&1 || :
	fi
}

# pv_lock waits until no other upload is writing over files on this host. It is
# one lock for all files, since two names may be one file.
pv_lock() {
	if [ -n "$pv_locked" ]; then return; fi
	pv_locked=yes
	if pv_has flock && [ -r / ]; then
		exec 9</
		if pv_flock; then return; fi
	fi
	# A directory that stays for a minute was left by a crash.
	waited=0
	until mkdir "$pv_tmp/.purvey-lock" 2>/dev/null || [ "$waited" = 60 ]; do
		sleep 1
		waited=$((waited + 1))
	done
	pv_locked=$pv_tmp/.purvey-lock
}

# pv_flock locks descriptor 9, and fails if the host cannot. Any user may hold
# that lock, so the wait is limited. flock is silent if the lock is only taken.
pv_flock() {
	waited=0
	until why=$(flock -n 9 2>&1); do
		if [ -n "$why" ]; then return 1; fi
		[ "$waited" -lt 60 ] || pv_fail 'another process has held the lock on / for a minute, which writing over a file needs: find it with lslocks, or try again'
		waited=$((waited + 1))
		if why=$(flock -w 1 9 2>&1); then return; fi
		# BusyBox's flock cannot wait.
		if [ -n "$why" ]; then sleep 1; fi
	done
}

# pv_pour copies the file $1 over $2, and leaves the reason for a failure in $why.
pv_pour() {
	why=$({ cat <"$1" >"$2"; } 2>&1) || return
	case $2 in /proc/* | /sys/*) return ;; esac
	why='not all of it was written'
	[ -f "$2" ] || return 0
	# shellcheck disable=SC2046 # the two sizes are wanted as words
	set -- $(pv_stat %s %z "$1" "$2")
	[ $# = 2 ] && [ "$1" = "$2" ]
}

# pv_overwrite writes a staged file, unless that has been moved, over the old one.
# It keeps the old bytes in $copy, and puts them back if the disk fills. The
# owners and modes are given unless they are empty.
pv_overwrite() {
	staged=$1 target=$2 copy=$3 may_rename=$4
	new_owner=$5 first_mode=$6 new_mode=$7 old_owner=$8 old_mode=$9
	[ -e "$staged" ] || return 0
	if [ -f "$target" ]; then pv_lock; fi
	if [ -f "$target" ] && [ -r "$target" ] && ! why=$({ cat <"$target" >"$copy"; } 2>&1); then
		pv_fail "$target: cannot keep a copy of the old file: $why"
	fi
	pv_set_access "$target" "$new_owner" "$first_mode"
	pv_find_capabilities "$target"
	if pv_pour "$staged" "$target"; then
		pv_set_access "$target" '' "$new_mode"
		pv_give_capabilities "$target"
		rm -f "$staged" "$copy"
		return
	fi
	failure="$target: cannot write: $why"
	if [ -n "$may_rename" ] && pv_rename_if_running "$staged" "$target"; then return; fi
	if [ -e "$copy" ]; then pv_pour "$copy" "$target"; fi
	printf '%s\n' "$failure" >&2
	pv_set_access "$target" "$old_owner" "$old_mode"
	pv_give_capabilities "$target"
	exit 1
}

# pv_set_access gives the file $1 the owner $2 and the mode $3, unless they are empty.
pv_set_access() {
	if [ -n "$2" ]; then pv_chown "$2" "$1"; fi
	if [ -n "$3" ]; then pv_chmod "$3" "$1"; fi
}

# pv_rename_if_running renames $1 to $2, if $2 cannot be opened for writing and
# no ACL is seen to be at stake.
pv_rename_if_running() {
	if (: >>"$2") 2>/dev/null || pv_is_marked "$1" || pv_is_marked "$2"; then return 1; fi
	pv_give_capabilities "$1"
	mv -f "$1" "$2" 2>/dev/null
}

# pv_find_capabilities sets $capabilities to those of the program $1, which Linux
# drops at a write. With -n, any that hold only in a user namespace are given in
# a form that setcap refuses, so they never come to hold outside it.
pv_find_capabilities() {
	capabilities=''
	[ -x "$1" ] || return 0
	pv_use_sbin
	capabilities=$(getcap -n "$1" 2>/dev/null)
	capabilities=${capabilities#"$1 "}
}

# pv_give_capabilities gives $capabilities to the file $1, if this user may.
pv_give_capabilities() {
	[ -n "$capabilities" ] || return 0
	setcap "$capabilities" "$1" >/dev/null 2>&1 || :
}

# pv_place_alone writes what pv_data prints, $3 bytes for all to read, to $1 and
# renames that to $2. Such a file needs no stage, which spares most processes.
pv_place_alone() {
	[ -d "${2%/*}/" ] || pv_mkdirs "${2%/*}"
	umask 022
	set -C
	: >"$1" || exit
	set +C
	pv_write "$1" "$2"
	# This is pv_stat with one shell less.
	written=$(exec stat -c '%s %a' "$1" 2>/dev/null) || written=$(stat -f '%z %Lp' "$1")
	[ "${written% *}" = "$3" ] || pv_damaged "$2"
	# A default ACL overrules the umask.
	[ "${written#* }" = 644 ] || pv_chmod u=rw,go-wx "$1"
	mv -f "$1" "$2" || exit
	trap - EXIT
	pv_label "${2%/*}/" "$2"
}
