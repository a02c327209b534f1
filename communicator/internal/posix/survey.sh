# shellcheck shell=sh disable=SC2154 # prelude.sh sets pv_home and pv_tmp, and upload.sh pv_keep_links
# Functions that look at the destination of an upload. They go with upload.sh.

# pv_resolve sets $real to where the path $1 leads, even if nothing is there.
pv_resolve() {
	rest=$1 real='' hops=0
	while [ -n "$rest" ]; do
		step=${rest%%/*}
		rest=${rest#"$step"}
		rest=${rest#/}
		case $step in
		'' | .) ;;
		..) real=${real%/*} ;;
		*) if [ -L "$real/$step" ]; then pv_follow "$real/$step"; else real=$real/$step; fi ;;
		esac
	done
	real=${real:-/}
}

# pv_follow puts the target of the link $1 before $rest. Root follows only its
# own links: whoever made another would otherwise choose where root writes.
pv_follow() {
	hops=$((hops + 1))
	[ "$hops" -le 40 ] || pv_fail "$1: too many symbolic links"
	if [ "${pv_uid:=$(id -u)}" = 0 ]; then
		maker=$(pv_stat %u %u "$1") || exit
		[ "$maker" = 0 ] || pv_fail "$1 is a link of user $maker, which root does not write through: name its target, or upload as that User" 77
	fi
	target=$(readlink "$1" && echo x) || exit
	rest=${target%?x}/$rest
	case $target in /*) real= ;; esac
}

# pv_find_root sets $root to where the upload lands: $1, or $2 if that is not
# empty and $1 is a directory. It prints which of them that is, the tools that
# the host has, the temporary directory, $root, and the topmost of its parents
# that is missing. Each field of a survey ends in NUL.
pv_find_root() {
	chosen=root tools=''
	if [ -n "$2" ] && [ -d "$1" ]; then
		chosen=inside
		shift
	fi
	for tool in stat dd tar find gzip cksum sha256sum; do
		if pv_has $tool; then tools="$tools $tool"; fi
	done
	pv_resolve "$1"
	root=$real
	pv_find_above "$root"
	# bsdtar will not unpack through a link, and macOS has one to /tmp.
	cd -P "$pv_tmp" 2>/dev/null || cd / || exit
	printf '%s\000' "$chosen" "$tools" "$PWD" "$root" "$new_parent"
	pv_describe "$root"
	printf '%s\000' "$record"
}

# pv_find_above sets $above to the nearest parent of $1 that exists, and
# $new_parent to the one below it, if that is a parent too.
pv_find_above() {
	above=${1%/*} new_parent=''
	while [ ! -d "$above/" ]; do
		if [ -e "$above" ]; then pv_fail "$above is not a directory"; fi
		new_parent=$above above=${above%/*}
	done
}

# pv_describe sets $record to letters for what is at $1: f(ile), d(irectory),
# l(ink), p(ipe or socket), (de)v(ice) or m(issing); and c(losed), r(ead-only)
# and (set)g(id).
pv_describe() {
	pv_find_above "$1"
	if [ -L "$1" ]; then record=l
	elif [ -f "$1" ]; then record=f
	elif [ -d "$1" ]; then record=d
	elif [ -p "$1" ] || [ -S "$1" ]; then record=p
	elif [ -e "$1" ]; then record=v
	else record=m
	fi
	[ -w "$above/" ] || record=${record}c
	case $record in
	[fv]*) [ -w "$1" ] || record=${record}r ;;
	d*) [ ! -g "$1" ] || record=${record}g ;;
	*) [ ! -g "$above/" ] || record=${record}g ;;
	esac
}

# pv_look describes the names after $1 in the directory $1 below $root. It prints
# a field with the target of each link, whose record gets a t, and then a field
# with all the records. That one is empty if there is no such directory.
pv_look() {
	dir=$root$1 records=''
	shift
	[ -d "$dir" ] || set --
	for name; do
		if [ -L "$dir/$name" ] && [ -z "$pv_keep_links" ]; then
			pv_resolve "$dir/$name"
			printf '%s\000' "$real"
			pv_describe "$real"
			record=${record}t
		else
			pv_describe "$dir/$name"
		fi
		records="$records $record"
	done
	printf '%s\000' "$records"
}

# pv_homes prints the real paths of the login's home and of the writer's.
pv_homes() {
	for home in "$pv_home" "${HOME:-$pv_home}"; do
		if cd -P "$home" 2>/dev/null; then home=$PWD; fi
		printf '%s\000' "$home"
	done
}

# pv_children prints what each directory holds, as d or f and a name, and an
# empty field after each directory.
pv_children() {
	for dir; do
		if [ ! -r "$dir" ] || [ ! -x "$dir" ]; then pv_fail "$dir cannot be listed" 77; fi
		for child in "$dir"/* "$dir"/.[!.]* "$dir"/..?*; do
			if [ -L "$child" ]; then kind=f
			elif [ -d "$child" ]; then kind=d
			elif [ -e "$child" ]; then kind=f
			else continue
			fi
			printf '%s\000' "$kind${child##*/}"
		done
		printf '\000'
	done
}

# pv_identify prints a line with the user's number, and one with its groups'.
pv_identify() { id -u && id -G || exit; }

# pv_details prints a line for each file: uid, gid, links, mode and identity, and
# after them the names of the user and the group if $1 is "names".
pv_details() {
	gnu=%u:%g:%h:%a:%d.%i: bsd=%u:%g:%l:%p:%d.%i:
	if [ "$1" = names ]; then gnu=$gnu%U:%G bsd=$bsd%Su:%Sg; fi
	shift
	pv_stat "$gnu" "$bsd" "$@" || exit
}

# pv_hash prints a line with the SHA-256 and the name of each file that it can read.
# shellcheck disable=SC2120 # the requests give it arguments
pv_hash() {
	if pv_has sha256sum; then sha256sum "$@"
	elif pv_has sha256; then sha256 -r "$@"
	elif pv_has shasum; then shasum -a 256 "$@"
	else openssl dgst -sha256 -r "$@"
	fi 2>/dev/null || :
}

# pv_hash_sized is pv_hash for the file $1, if it has $2 bytes, under the name $3.
pv_hash_sized() {
	if [ -r "$1" ] && [ "$(pv_stat %s %z "$1")" = "$2" ]; then
		# shellcheck disable=SC2119 # it reads its input
		hash=$(pv_hash <"$1")
		echo "${hash%% *} $3"
	fi
}
