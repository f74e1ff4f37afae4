# MySQL 8 or later, with its binary log on, as shipped. Debian has only MariaDB.

start_mysql8() {
	[[ -e $packages/conda-mysql8/complete ]] || command -v micromamba >/dev/null ||
		fail "mysql8 comes from conda-forge and needs micromamba; install that, or set TARRY_TEST_MYSQL8, and its _ADMIN and _CA, to a server of your own"
	unpack_conda "$packages/conda-mysql8" 'mysql-server>=8'
	run_mysqld MYSQL8
}
