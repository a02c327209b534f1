# shellcheck shell=sh
# The checks between the entries of an inline list. They run in the entries' own
# shell, so each hands the status on as it found it.

# purvey_begin TOKEN DESCRIPTOR ACCEPTED-STATUSES
purvey_begin() {
	purvey_token=$1 purvey_fd=$2 purvey_accepted=" $3 "
	purvey_status=0 purvey_guarded='' purvey_lenient=''
}

# purvey_enter ENTRY tells the caller which entry comes next.
purvey_enter() {
	printf '\036%s%d\n' "$purvey_token" "$1" >&"$purvey_fd"
	return "$purvey_status"
}

# purvey_failed ENTRY succeeds if the entry that has just ended stops the list.
purvey_failed() {
	purvey_status=$?
	# "set +e" may have been undone out of our sight, as by eval or "local -".
	case $- in *e*) purvey_lenient='' ;; esac
	case $purvey_accepted in *" $purvey_status "*) return 1 ;; esac
	if [ "$1" = last ]; then return 0; fi
	[ -z "$purvey_lenient" ] && [ "$purvey_guarded" != "$1" ]
}

# purvey_peek ENTRY NEXT is both of the above, for a subshell.
purvey_peek() {
	if purvey_failed "$1"; then echo stop; else purvey_enter "$2"; fi
}

purvey_restore_status() { return "$purvey_status"; }

# purvey_note_guard ENTRY follows a test that did not succeed. Status 1 means
# false, and any other that the test itself is faulty.
purvey_note_guard() {
	set -- "$?" "$1"
	if [ "$1" = 1 ]; then purvey_guarded=$2; fi
	return "$1"
}

# purvey_forget_guard begins each round of a loop.
purvey_forget_guard() {
	set -- "$?"
	purvey_guarded=''
	return "$1"
}
