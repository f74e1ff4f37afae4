# A name server, and two RocketMQ masters with a replica each. They have the settings
# that they ship with and those of docs/rocketlevels.md, but smaller files.

# rocketmq_process PROCESS HEAP CLASS [SETTING...]
rocketmq_process() {
	local process=$1 heap=$2 class=$3 module opens=()
	mkdir "$process"
	printf '%s\n' bindAddress=127.0.0.1 "${@:4}" >"$process/settings.conf"
	for module in sun.nio.ch java.nio java.lang jdk.internal.ref; do opens+=(--add-opens "java.base/$module=ALL-UNNAMED"); done
	# Making a certificate at each start would take seconds.
	launch "$process" java "-Xmx$heap" -XX:+UseSerialGC -XX:TieredStopAtLevel=1 "${opens[@]}" -Djava.net.preferIPv4Stack=true \
		-Dtls.server.mode=disabled \
		-Duser.home="$dir/$process" -Drocketmq.home.dir="$dir/$process" -cp "$dir/classes:$jars/*" "$class" -c "$process/settings.conf"
}

start_rocketmq_cluster() {
	local jars first port process role addresses=() brokers=(a-master a-replica b-master b-replica)
	need_jars rocketmq
	take_port first 17 # each broker also listens two below its port, and one above for its replica
	mkdir -p classes/META-INF/service
	javac -proc:none -d classes -cp "$jars/*" "$here/servers.d/rocketmq/LoopbackReplication.java"
	echo LoopbackReplication >classes/META-INF/service/org.apache.rocketmq.store.ha.HAService

	rocketmq_process names 128m org.apache.rocketmq.namesrv.NamesrvStartup "listenPort=$first"
	await grep -q 'boot success' names.log
	port=$((first + 3))
	for process in "${brokers[@]}"; do
		role=(brokerId=0 brokerRole=SYNC_MASTER)
		if [[ $process == *-replica ]]; then role=(brokerId=1 brokerRole=SLAVE); fi
		rocketmq_process "$process" 512m org.apache.rocketmq.broker.BrokerStartup "brokerName=${process%-*}" "${role[@]}" \
			"listenPort=$port" "haListenPort=$((port + 1))" brokerIP1=127.0.0.1 brokerIP2=127.0.0.1 "namesrvAddr=127.0.0.1:$first" \
			mappedFileSizeCommitLog=67108864 mappedFileSizeTimerLog=1048576 mappedFileSizeConsumeQueue=600000 \
			maxHashSlotNum=10000 maxIndexNum=400000 \
			fileReservedTime=48 flushDiskType=SYNC_FLUSH cleanFileForciblyEnable=false totalReplicas=2 inSyncReplicas=2
		addresses+=("127.0.0.1:$port")
		port=$((port + 4))
	done
	for process in "${brokers[@]}"; do await grep -q 'boot success' "$process.log"; done
	publish ROCKETMQ_CLUSTER "rocketmq://127.0.0.1:$first"
	publish ROCKETMQ_CLUSTER_BROKERS "$(IFS=, && echo "${addresses[*]}")"
}
