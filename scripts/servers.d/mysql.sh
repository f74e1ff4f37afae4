# MariaDB, or from conda-forge MySQL, in a time zone far east of UTC.

start_mysql() {
	need mysqld "mariadb-server-core mariadb-server" mysql-server
	run_mysqld MYSQL
}

# run_mysqld VARIABLE starts the mysqld on the PATH, with TLS for those who ask,
# an ordinary user and an administrator.
run_mysqld() {
	local port base
	take_port port
	base=$(dirname "$(dirname "$(command -v mysqld)")")
	local common=(--no-defaults --basedir="$base" --datadir="$dir/data" --user="$(id -un)")
	if [[ $(mysqld --no-defaults --version) == *MariaDB* ]]; then
		mariadb-install-db "${common[@]}" --skip-test-db --force >install.log 2>&1
	else
		mysqld "${common[@]}" --initialize-insecure >install.log 2>&1
	fi
	certify
	cat >init.sql <<END
CREATE DATABASE IF NOT EXISTS tarry;
CREATE USER IF NOT EXISTS tarry@'127.0.0.1' IDENTIFIED BY '$password';
GRANT ALL ON tarry.* TO tarry@'127.0.0.1';
CREATE USER IF NOT EXISTS admin@'127.0.0.1' IDENTIFIED BY '$password';
GRANT ALL ON *.* TO admin@'127.0.0.1' WITH GRANT OPTION;
END
	launch mysql mysqld "${common[@]}" --bind-address=127.0.0.1 --port="$port" --socket="$dir/socket" \
		--skip-name-resolve --loose-mysqlx=OFF --init-file="$dir/init.sql" --max-connections=300 --default-time-zone=+13:00 \
		--ssl-ca="$dir/ca.pem" --ssl-cert="$dir/server.pem" --ssl-key="$dir/server.key"
	await grep -q 'ready for connections' mysql.log
	publish "$1" "mysql://tarry:$password@127.0.0.1:$port/tarry"
	publish "$1_ADMIN" "mysql://admin:$password@127.0.0.1:$port/tarry"
	publish "$1_CA" "$dir/ca.pem"
}
