# Three KRaft nodes, each a broker and a controller, with the settings that they
# ship with. Only the cleaner's buffer is smaller, to fit the heap.

start_kafka_cluster() {
	local jars first n voters=() hosts=() formatting=()
	need_jars kafka
	take_port first 6
	for n in 1 2 3; do
		hosts+=("127.0.0.1:$((first + n - 1))")
		voters+=("$n@127.0.0.1:$((first + n + 2))")
	done
	for n in 1 2 3; do
		cat >"node$n.properties" <<END
process.roles=broker,controller
node.id=$n
controller.quorum.voters=${voters[0]},${voters[1]},${voters[2]}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://${hosts[n - 1]},CONTROLLER://${voters[n - 1]#*@}
advertised.listeners=PLAINTEXT://${hosts[n - 1]}
log.dirs=$dir/data$n
log.cleaner.dedupe.buffer.size=33554432
END
		java -XX:TieredStopAtLevel=1 -cp "$jars/*" kafka.tools.StorageTool format --cluster-id tarry-test-cluster-003 \
			--config "node$n.properties" >"format$n.log" 2>&1 &
		formatting+=($!)
	done
	for n in 1 2 3; do
		wait "${formatting[n - 1]}"
		launch "node$n" java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true \
			-cp "$jars/*" kafka.Kafka "node$n.properties"
	done
	for n in 1 2 3; do await grep -q 'Kafka Server started' "node$n.log"; done
	publish KAFKA_CLUSTER "kafka://${hosts[0]},${hosts[1]},${hosts[2]}"
}
