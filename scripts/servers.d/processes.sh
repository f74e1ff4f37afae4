# Starts and stops the processes of one server, whose directory is $dir.

password=not-a-secret

# take_port VARIABLE [COUNT] finds COUNT free ports in a row, far from any
# server's default and below those that the kernel hands out.
take_port() {
	local candidate offset
	while :; do
		candidate=$((17000 + RANDOM % 7000))
		for ((offset = 0; offset < ${2:-1}; offset++)); do
			if listening $((candidate + offset)) || grep -qsx $((candidate + offset)) "$state"/*/ports; then continue 2; fi
		done
		seq "$candidate" $((candidate + ${2:-1} - 1)) >>"$dir/ports"
		printf -v "$1" %d "$candidate"
		return
	done
}

listening() { (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }

# launch PROCESS COMMAND... starts a command that outlives this script. It keeps
# the command as PROCESS.run, so that a test can start the process again.
launch() {
	local process=$dir/$1
	shift
	{
		echo '#!/usr/bin/env bash'
		printf 'cd %q\n' "$dir"
		printf 'export PATH=%q LD_LIBRARY_PATH=%q\n' "$PATH" "${LD_LIBRARY_PATH:-}"
		echo 'set -m' # its own process group, which one signal stops
		printf '%q ' "$@"
		printf '</dev/null >>%q 2>&1 &\n' "$process.log"
		# shellcheck disable=SC2016 # expanded when the file runs
		printf 'echo "$! $(LC_ALL=C TZ=UTC ps -o lstart= -p $!)" >%q\n' "$process.pid"
	} >"$process.run"
	bash "$process.run"
}

# alive PIDFILE compares the start time too, since process IDs are reused. A
# process that exited at once has none.
alive() {
	local pid started
	read -r pid started <"$1" || return
	[[ -n $started && $(<"$1") == "$pid $(LC_ALL=C TZ=UTC ps -o lstart= -p "$pid")" && $(ps -o stat= -p "$pid") != Z* ]]
}

all_alive() {
	local pidfile
	[[ ! -e $1/no-processes ]] || return 0
	for pidfile in "$1"/*.pid; do
		[[ -e $pidfile ]] && alive "$pidfile" || return
	done
}

is_up() { [[ -e $1/ready ]] && all_alive "$1"; }

stop_all() {
	local pidfile pid tries
	for pidfile in "$1"/*.pid; do
		[[ -e $pidfile ]] && alive "$pidfile" || continue
		read -r pid _ <"$pidfile"
		# The data is scratch. Only PostgreSQL leaves something, shared memory,
		# unless it is told to stop.
		if [[ ${pidfile##*/} == postgres* ]]; then
			kill -QUIT "$pid" || continue # it has just ended
		else
			kill -KILL -- "-$pid" || continue
		fi
		for ((tries = 0; tries < 100; tries++)); do
			alive "$pidfile" || break
			sleep 0.1
		done
	done
}

# crash PIDFILE kills a process and its descendants, of which some, such as
# PostgreSQL's, leave its group.
crash() {
	local pid family
	alive "$1" || fail "$1 names no running process"
	read -r pid _ <"$1"
	kill -STOP "$pid"
	family=$(ps -o pid= --ppid "$pid" || true)
	# shellcheck disable=SC2086 # a list of process IDs
	kill -KILL -- "-$pid" $family 2>/dev/null || true
	while alive "$1"; do sleep 0.05; done
}

# signal NAME PIDFILE signals a process and the rest of its group.
signal() {
	local pid
	alive "$2" || fail "$2 names no running process"
	read -r pid _ <"$2"
	kill "-$1" -- "-$pid"
}

# terminate PIDFILE signals the process alone, as a service manager would.
terminate() {
	local pid deadline=$((SECONDS + 180))
	alive "$1" || fail "$1 names no running process"
	read -r pid _ <"$1"
	kill -TERM "$pid"
	while alive "$1"; do
		((SECONDS <= deadline)) || fail "$1 names a process that does not shut down"
		sleep 0.1
	done
}

# await COMMAND... repeats a command until it succeeds.
await() {
	local deadline=$((SECONDS + 180))
	until "$@" >"$dir/await.log" 2>&1; do
		all_alive "$dir" || fail "a process ended during the wait for: $*"
		((SECONDS <= deadline)) || fail "gave up waiting for: $*"
		sleep 0.2
	done
}

show_logs() { tail -v -n 20 "$dir"/*.log >&2 || true; }

# publish NAME VALUE adds TARRY_TEST_NAME to what "servers env" prints.
publish() { echo "export TARRY_TEST_$1='$2'" >>"$dir/env"; }

# leave_root sets the array "unprivileged" to a prefix for commands that refuse
# to run as root.
leave_root() {
	unprivileged=(env)
	if (($(id -u) == 0)); then
		chown nobody "$dir"
		unprivileged=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
	fi
}
