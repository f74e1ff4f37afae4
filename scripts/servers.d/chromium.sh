# Chromium, for the dashboard's tests. They start it themselves, through a script
# that knows where its libraries and fonts are.

start_chromium() {
	local program root=$packages/debian-chromium
	need chromium "chromium fonts-dejavu-core"
	program=$(command -v chromium)
	{
		echo '#!/usr/bin/env bash'
		if [[ $program == "$root"/* ]]; then
			program=$root/usr/lib/chromium/chromium # Debian's own script looks for it in /usr
			echo "<fontconfig><dir>$root/usr/share/fonts</dir><cachedir>$dir/fonts</cachedir>" \
				"<include>$root/etc/fonts/conf.d</include></fontconfig>" >fonts.conf
			printf 'export LD_LIBRARY_PATH=%q FONTCONFIG_FILE=%q\n' "$LD_LIBRARY_PATH:$(echo "$root"/usr/lib/*/pulseaudio)" "$dir/fonts.conf"
		fi
		printf 'exec %q "$@"\n' "$program"
	} >chromium
	chmod 755 chromium
	./chromium --version >version.log
	touch no-processes
	publish CHROMIUM "$dir/chromium"
}
