# Redis four ways: alone; behind TLS and a password, with CONFIG refused as
# managed services do; as a Cluster of three; and as a pair under a Sentinel.

# redis_node PROCESS PORT [OPTION...]
redis_node() {
	local process=$1 port=$2
	shift 2
	mkdir "$process"
	launch "$process" redis-server --bind 127.0.0.1 --port "$port" --dir "$dir/$process" --save '' --appendonly yes \
		--appendfsync "$([[ -n $for_faults ]] && echo always || echo everysec)" "$@"
}

redis_says() {
	local port=$1 pattern=$2
	shift 2
	[[ $(redis-cli -p "$port" "$@") == *$pattern* ]]
}

start_redis() {
	need redis-server "redis-server redis-tools" redis-server
	local single managed cluster pair sentinel node
	take_port single
	take_port managed
	take_port cluster 6
	take_port pair 2
	take_port sentinel

	redis_node single "$single"
	certify
	redis_node managed 0 --tls-port "$managed" --tls-cert-file "$dir/server.pem" --tls-key-file "$dir/server.key" \
		--tls-auth-clients no --user default on ">$password" '~*' '&*' +@all -config
	for node in 0 1 2; do
		redis_node "cluster$node" $((cluster + node)) --cluster-enabled yes --cluster-port $((cluster + 3 + node))
	done
	redis_node "pair$pair" "$pair" --repl-diskless-sync-delay 0
	redis_node "pair$((pair + 1))" $((pair + 1)) --repl-diskless-sync-delay 0 --replicaof 127.0.0.1 "$pair"
	for node in "$single" "$cluster" $((cluster + 1)) $((cluster + 2)); do await redis_says "$node" PONG ping; done
	await listening "$managed"
	await redis_says $((pair + 1)) master_link_status:up info replication

	cat >sentinel.conf <<END
bind 127.0.0.1
port $sentinel
sentinel monitor tarry 127.0.0.1 $pair 1
sentinel down-after-milliseconds tarry 3000
sentinel failover-timeout tarry 5000
END
	launch sentinel redis-server "$dir/sentinel.conf" --sentinel
	redis-cli --cluster-yes --cluster create 127.0.0.1:{"$cluster",$((cluster + 1)),$((cluster + 2))} >create.log
	for node in 0 1 2; do await redis_says $((cluster + node)) cluster_state:ok cluster info; done
	await redis_says "$sentinel" status=ok info sentinel

	publish REDIS "redis://127.0.0.1:$single"
	publish REDIS_TLS "rediss://:$password@localhost:$managed?tls_ca=$dir/ca.pem"
	publish REDIS_CLUSTER "redis://127.0.0.1:$cluster"
	publish REDIS_SENTINEL "redis://127.0.0.1:$sentinel?master_name=tarry"
}
