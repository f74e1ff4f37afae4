# A PostgreSQL primary with a synchronous streaming standby. Each node's process and
# directory are named after its port.

start_postgres_pair() {
	find_postgres
	local first
	take_port first 2
	init_postgres "postgres$first"
	launch_node "$first"
	set_roles "$first" $((first + 1))
	rejoin
	publish POSTGRES_PAIR "postgres://tarry:$password@127.0.0.1:$first,127.0.0.1:$((first + 1))/postgres?sslmode=disable"
}

# set_roles PRIMARY_PORT STANDBY_PORT
set_roles() { echo "$1 $2" >roles; }

# launch_node PORT keeps shared memory in the node's directory, since kill -9
# would leave it behind.
launch_node() {
	launch "postgres$1" "${unprivileged[@]}" "$bin/postgres" -D "postgres$1" -p "$1" -c listen_addresses=127.0.0.1 \
		-c unix_socket_directories= -c dynamic_shared_memory_type=mmap -c wal_keep_size=256MB
	await "$bin/pg_isready" -h 127.0.0.1 -p "$1" -U tarry
}

# sql PORT STATEMENT...
sql() {
	local port=$1
	shift
	PGPASSWORD=$password "$bin/psql" -XqAt -v ON_ERROR_STOP=1 -h 127.0.0.1 -p "$port" -U tarry postgres "${@/#/--command=}"
}

# wait_for_standbys PORT NAMES sets which standbys a commit waits for.
wait_for_standbys() { sql "$1" "ALTER SYSTEM SET synchronous_standby_names = '$2'" 'SELECT pg_reload_conf()' >/dev/null; }

has_synchronous_standby() { [[ $(sql "$1" 'SELECT sync_state FROM pg_stat_replication') == sync ]]; }

failover() { promote_after crash; }

switchover() { promote_after shut_down; }

# shut_down PIDFILE asks for a fast shutdown, which first sends the standby all.
shut_down() {
	local pid
	alive "$1" || fail "$1 names no running process"
	read -r pid _ <"$1"
	kill -INT "$pid"
	while alive "$1"; do sleep 0.05; done
}

# promote_after COMMAND stops the primary with a command. The new one commits
# alone until rejoin, as it would under a failover manager.
promote_after() {
	local primary standby
	read -r primary standby <roles
	has_synchronous_standby "$primary" || fail "the primary has no standby; run rejoin first"
	"$1" "postgres$primary.pid"
	rm "postgres$primary.pid"
	wait_for_standbys "$standby" ''
	[[ $(sql "$standby" 'SELECT pg_promote()') == t ]] || fail "the standby was not promoted"
	set_roles "$standby" "$primary"
}

# rejoin makes the standby anew from the primary, and returns once it has all that
# was committed.
rejoin() {
	local primary standby
	read -r primary standby <roles
	[[ ! -e postgres$standby.pid ]] || fail "the standby is running"
	# In the same directory, a node takes over the segment that kill -9 left.
	rm -rf "postgres$standby"/*
	PGPASSWORD=$password "${unprivileged[@]}" "$bin/pg_basebackup" -h 127.0.0.1 -p "$primary" -U tarry \
		--pgdata="postgres$standby" --write-recovery-conf --checkpoint=fast --no-sync
	chmod 700 "postgres$standby"
	launch_node "$standby"
	wait_for_standbys "$primary" '*'
	await has_synchronous_standby "$primary"
	sql "$primary" "COMMENT ON DATABASE postgres IS 'a commit that waits for the standby'"
}
