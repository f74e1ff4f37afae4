# RocketMQ with ACL credentials; and a second cluster that creates no topics and
# waits in vain for a replica.

# rocketmq_cluster PROCESS NAME_SERVER_PORT BROKER_PORT [SETTING...]
rocketmq_cluster() {
	local process=$1 names=$2 port=$3 module opens=()
	shift 3
	mkdir "$process"
	printf '%s\n' bindAddress=127.0.0.1 "listenPort=$names" >"$process/names.conf"
	printf '%s\n' bindAddress=127.0.0.1 "listenPort=$port" "brokerIP1=$advertised" brokerIP2=127.0.0.1 brokerName=tarry \
		"namesrvAddr=127.0.0.1:$names" mappedFileSizeCommitLog=67108864 mappedFileSizeTimerLog=1048576 \
		mappedFileSizeConsumeQueue=600000 maxHashSlotNum=10000 maxIndexNum=400000 waitTimeMillsInSendQueue=5000 \
		cleanFileForciblyEnable=false diskMaxUsedSpaceRatio=95 "$@" >"$process/broker.conf"
	for module in sun.nio.ch java.nio java.lang jdk.internal.ref; do opens+=(--add-opens "java.base/$module=ALL-UNNAMED"); done
	launch "$process" java -Xmx768m -XX:+UseParallelGC "${opens[@]}" -Djava.net.preferIPv4Stack=true -Duser.home="$dir/$process" \
		-Drocketmq.home.dir="$dir/$process" \
		-cp "$dir/classes:$jars/*" Standalone "$process/names.conf" "$process/broker.conf"
}

start_rocketmq() {
	local jars first
	need_jars rocketmq
	take_port first 8 # each broker also listens two below its port
	mkdir -p classes/META-INF/service
	javac -proc:none -d classes -cp "$jars/*" "$here/servers.d/rocketmq/Standalone.java"
	# shellcheck disable=SC2016 # a nested class
	echo 'Standalone$NoReplicas' >classes/META-INF/service/org.apache.rocketmq.store.ha.HAService

	rocketmq_cluster rocketmq "$first" $((first + 3)) authenticationEnabled=true \
		authenticationMetadataProvider=org.apache.rocketmq.auth.authentication.provider.LocalAuthenticationMetadataProvider \
		"initAuthenticationUser={\"username\":\"tarry\",\"password\":\"$password\"}"
	if [[ -z $for_faults ]]; then
		rocketmq_cluster strict $((first + 4)) $((first + 7)) autoCreateTopicEnable=false timerWheelEnable=false \
			brokerRole=SYNC_MASTER totalReplicas=2 inSyncReplicas=2 slaveTimeout=100
		await grep -q 'broker.*boot success' strict.log
		publish ROCKETMQ_STRICT "rocketmq://127.0.0.1:$((first + 4))"
		publish ROCKETMQ_STRICT_BROKER "127.0.0.1:$((first + 7))"
	fi
	await grep -q 'broker.*boot success' rocketmq.log
	publish ROCKETMQ "rocketmq://tarry:$password@localhost:$first"
	publish ROCKETMQ_BROKER "127.0.0.1:$((first + 3))"
}
