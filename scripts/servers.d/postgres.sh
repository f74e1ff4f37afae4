# PostgreSQL, in a time zone far west of UTC, and PgBouncer in transaction mode.

# find_postgres sets "bin" to the directory of its programs, and "unprivileged".
find_postgres() {
	need initdb postgresql postgresql
	bin=$(dirname "$(readlink -f "$(command -v initdb)")")
	leave_root
}

# init_postgres DIRECTORY
init_postgres() {
	echo "$password" >password
	chmod 644 password
	"${unprivileged[@]}" "$bin/initdb" --pgdata="$1" --username=tarry --pwfile=password --auth=scram-sha-256 \
		--encoding=UTF8 --locale=C --no-sync >initdb.log
}

start_postgres() {
	find_postgres
	need pgbouncer pgbouncer
	local port pooler
	take_port port
	take_port pooler
	init_postgres data
	launch postgres "${unprivileged[@]}" "$bin/postgres" -D data -p "$port" -c listen_addresses=127.0.0.1 \
		-c unix_socket_directories= -c max_connections=300 -c timezone='<-11>11'
	await "$bin/pg_isready" -h 127.0.0.1 -p "$port" -U tarry
	publish POSTGRES "postgres://tarry:$password@127.0.0.1:$port/postgres?sslmode=disable"

	echo "\"tarry\" \"$password\"" >users
	cat >pgbouncer.ini <<END
[databases]
postgres = host=127.0.0.1 port=$port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $pooler
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
max_client_conn = 500
END
	chmod 644 users pgbouncer.ini
	launch pgbouncer "${unprivileged[@]}" pgbouncer pgbouncer.ini
	await listening "$pooler"
	publish POSTGRES_POOLER "postgres://tarry:$password@127.0.0.1:$pooler/postgres?sslmode=disable"
}
