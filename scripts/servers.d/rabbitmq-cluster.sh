# Three RabbitMQ nodes, with the settings that they ship with and those of
# docs/rabbitdlx.md.

start_rabbitmq_cluster() {
	local first sbin epmd n apis
	local peers=("cluster_formation.peer_discovery_backend = classic_config" "cluster_formation.classic_config.nodes.1 = node1@localhost")
	prepare_rabbitmq
	take_port first 6
	rabbitmq_node node1 "$first" $((first + 3)) "load_definitions = $dir/definitions.json"
	await grep -q 'Server startup complete' node1.log
	for n in 2 3; do rabbitmq_node "node$n" $((first + n - 1)) $((first + n + 2)) "${peers[@]}"; done
	for n in 2 3; do await grep -q 'Server startup complete' "node$n.log"; done
	apis="http://127.0.0.1:$((first + 3)),http://127.0.0.1:$((first + 4)),http://127.0.0.1:$((first + 5))"
	publish RABBITMQ_CLUSTER "amqp://tarry:$password@127.0.0.1:$first,127.0.0.1:$((first + 1)),127.0.0.1:$((first + 2))?management=$apis"
	publish RABBITMQ_CLUSTER_WRAPPER "$dir/with-" # and a node's name
}
