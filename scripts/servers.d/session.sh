# Sourced by scripts that need servers for as long as they run. They get a set
# of their own, so a developer's "servers up" is neither used nor stopped.

# with_servers [NAME...]
with_servers() {
	TARRY_SERVERS_STATE=$(mktemp -d /var/tmp/tarry-state.XXXXXX)
	export TARRY_SERVERS_STATE
	chmod 755 "$TARRY_SERVERS_STATE"
	trap 'scripts/servers down; rmdir "$TARRY_SERVERS_STATE"' EXIT
	scripts/servers up "$@"
	eval "$(scripts/servers env)"
}
