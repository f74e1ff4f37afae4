# Finds servers' programs, and unpacks those that are missing. Nothing here
# needs root, and no package's own start-up scripts run.

# need PROGRAM DEBIAN_PACKAGES [CONDA_PACKAGES] puts PROGRAM on the PATH.
need() {
	local program=$1 debian=$2 conda=${3:-} from=${TARRY_SERVERS_FROM:-}
	if [[ -z $from ]]; then
		add_programs ""
		if command -v "$program" >/dev/null; then return; fi
	fi
	if [[ $from != conda-forge || -z $conda ]] && command -v apt-get >/dev/null; then
		unpack_debian "$packages/debian-$program" "$debian"
	elif [[ -n $conda ]] && command -v micromamba >/dev/null; then
		unpack_conda "$packages/conda-$program" "$conda"
	fi
	command -v "$program" >/dev/null || fail "cannot install $program; install it, or micromamba, and try again"
}

# add_programs ROOT adds the directories where Debian keeps servers.
add_programs() {
	local path
	for path in "$1"/usr/{bin,sbin} "$1"/usr/lib/{postgresql/*,erlang,rabbitmq/lib/*}/{bin,sbin}; do
		if [[ ! -d $path ]]; then
			continue
		elif [[ -n $1 ]]; then
			PATH=$path:$PATH
		else
			PATH=$PATH:$path
		fi
	done
}

unpack_debian() {
	local root=$1 wanted=$2 apt=$packages/apt deb
	if [[ ! -d $root ]]; then
		say "installing Debian's $wanted, and what that needs, in $root"
		mkdir -p "$apt"/{lists,archives}/partial
		local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o "Dir::Cache::Archives=$apt/archives"
			-o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)")
		rm -rf "$root.partial" "$apt"/archives/*.deb
		apt-get "${options[@]}" update >&2
		# shellcheck disable=SC2086 # a list of packages
		apt-get "${options[@]}" install --yes --download-only --reinstall --no-install-recommends $wanted >&2
		for deb in "$apt"/archives/*.deb; do dpkg-deb --extract "$deb" "$root.partial"; done
		mv "$root.partial" "$root"
	fi
	add_programs "$root"
	for deb in "$root"/{,usr/}lib/*-linux-gnu*; do
		if [[ -d $deb ]]; then export LD_LIBRARY_PATH=$deb${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}; fi
	done
}

unpack_conda() {
	local root=$1 wanted=$2
	if [[ ! -e $root/complete ]]; then
		say "installing conda-forge's $wanted in $root"
		rm -rf "$root"
		# shellcheck disable=SC2086 # a list of packages
		micromamba create --quiet --yes --root-prefix "$packages/mamba" --prefix "$root" \
			--override-channels --channel conda-forge $wanted >&2
		touch "$root/complete"
	fi
	PATH=$root/bin:$root/sbin:$PATH
}

# certify makes a certificate authority, and a certificate for this machine.
certify() {
	need openssl openssl openssl
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
	{
		openssl req -x509 "${key[@]}" -days 30 -subj /CN=tarry-test -keyout ca.key -out ca.pem
		openssl req "${key[@]}" -subj /CN=localhost -keyout server.key |
			openssl x509 -req -days 30 -CA ca.pem -CAkey ca.key -CAcreateserial -out server.pem \
				-extfile <(echo 'subjectAltName=DNS:localhost,IP:127.0.0.1')
	} 2>openssl.log
}

# need_jars NAME sets "jars" to a directory with what NAME/pom.xml depends on.
need_jars() {
	local pom=$here/servers.d/$1/pom.xml
	command -v mvn >/dev/null && command -v javac >/dev/null || fail "$1 needs Maven and a JDK, 17 or later"
	jars=$packages/maven-$1-$(cksum <"$pom" | cut -d' ' -f1)
	if [[ ! -d $jars ]]; then
		say "installing $1's jars from Maven Central in $jars"
		mvn --quiet --batch-mode --file "$pom" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$jars.partial" >&2
		mv "$jars.partial" "$jars"
	fi
}
