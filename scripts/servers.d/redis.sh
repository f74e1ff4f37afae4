# Redis four ways: alone; behind TLS and a password, with CONFIG refused as
# managed services do; as a Cluster of three; and as a pair under a Sentinel.
# Beside those are a Cluster with TLS, and two spares that a test may fill or demote.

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

# redis_certificate NAME SUBJECT_ALT_NAME is signed by the authority that certify made.
redis_certificate() {
	openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj "/CN=$1" -keyout "$1.key" |
		openssl x509 -req -days 30 -CA ca.pem -CAkey ca.key -CAcreateserial -out "$1.pem" -extfile <(echo "subjectAltName=$2")
} 2>>openssl.log

# The seed's certificate has only its name, and the others' only their address.
start_redis_tls_cluster() {
	local ports node certificates=(name address address) tls=(--tls --cacert "$dir/ca.pem")
	take_port ports 6
	redis_certificate name DNS:localhost
	redis_certificate address IP:127.0.0.1
	for node in 0 1 2; do
		redis_node "tls-cluster$node" 0 --tls-port $((ports + node)) --cluster-enabled yes --cluster-port $((ports + 3 + node)) \
			--tls-cluster yes --tls-auth-clients no --tls-ca-cert-file "$dir/ca.pem" \
			--tls-cert-file "$dir/${certificates[node]}.pem" --tls-key-file "$dir/${certificates[node]}.key"
	done
	for node in 0 1 2; do await redis_says $((ports + node)) PONG "${tls[@]}" ping; done
	redis-cli "${tls[@]}" --cluster-yes --cluster create 127.0.0.1:{"$ports",$((ports + 1)),$((ports + 2))} >>create.log
	for node in 0 1 2; do await redis_says $((ports + node)) cluster_state:ok "${tls[@]}" cluster info; done
	publish REDIS_CLUSTER_TLS "rediss://localhost:$ports?tls_ca=$dir/ca.pem"
}

start_redis_spares() {
	local ports node
	take_port ports 2
	for node in 0 1; do
		redis_node "spare$node" $((ports + node))
		await redis_says $((ports + node)) PONG ping
		publish "REDIS_SPARE$node" "redis://127.0.0.1:$((ports + node))"
	done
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
	if [[ -z $for_faults ]]; then
		start_redis_spares
		start_redis_tls_cluster
	fi
}
