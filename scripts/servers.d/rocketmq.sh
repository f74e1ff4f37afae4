# RocketMQ with ACL credentials. A second cluster creates no topics and waits in
# vain for a replica. A third checks each user's rights, and its broker advertises
# an address where nothing listens until a test puts a proxy there.

# rocketmq_standalone PROCESS NAME_SERVER_PORT BROKER_PORT [SETTING...]
rocketmq_standalone() {
	local process=$1 names=$2 port=$3 module opens=()
	shift 3
	mkdir "$process"
	printf '%s\n' bindAddress=127.0.0.1 "listenPort=$names" >"$process/names.conf"
	printf '%s\n' bindAddress=127.0.0.1 "listenPort=$port" "brokerIP1=$advertised" brokerIP2=127.0.0.1 brokerName=tarry \
		"namesrvAddr=127.0.0.1:$names" mappedFileSizeCommitLog=67108864 mappedFileSizeTimerLog=1048576 \
		mappedFileSizeConsumeQueue=600000 maxHashSlotNum=10000 maxIndexNum=400000 \
		cleanFileForciblyEnable=false diskMaxUsedSpaceRatio=95 maxMessageSize=1048576 "$@" >"$process/broker.conf"
	for module in sun.nio.ch java.nio java.lang jdk.internal.ref; do opens+=(--add-opens "java.base/$module=ALL-UNNAMED"); done
	launch "$process" java -Xmx768m -XX:+UseParallelGC "${opens[@]}" -Djava.net.preferIPv4Stack=true -Duser.home="$dir/$process" \
		-Drocketmq.home.dir="$dir/$process" \
		-cp "$dir/classes:$jars/*" Standalone "$process/names.conf" "$process/broker.conf"
}

# write_mqadmin makes RocketMQ's own tool, signed in as the administrator.
write_mqadmin() {
	mkdir conf
	printf '%s\n' 'accessKey: tarry' "secretKey: $password" >conf/tools.yml
	echo '<configuration><root level="OFF"/></configuration>' >conf/quiet.xml # the default takes seconds to load
	cat >mqadmin <<END
#!/usr/bin/env bash
exec '$(command -v java)' -Xmx128m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Duser.home='$dir' -Drocketmq.home.dir='$dir' \\
	-Drmq.logback.configurationFile='$dir/conf/quiet.xml' -cp '$jars/*' org.apache.rocketmq.tools.command.MQAdminStartup "\$@"
END
	chmod +x mqadmin
}

start_rocketmq() {
	local jars first auth=org.apache.rocketmq.auth
	local authentication=(authenticationEnabled=true
		"authenticationMetadataProvider=$auth.authentication.provider.LocalAuthenticationMetadataProvider"
		"initAuthenticationUser={\"username\":\"tarry\",\"password\":\"$password\"}")
	need_jars rocketmq
	take_port first 12 # each broker also listens two below its port
	mkdir -p classes/META-INF/service
	javac -proc:none -d classes -cp "$jars/*" "$here/servers.d/rocketmq/Standalone.java"
	# shellcheck disable=SC2016 # a nested class
	echo 'Standalone$NoReplicas' >classes/META-INF/service/org.apache.rocketmq.store.ha.HAService

	rocketmq_standalone rocketmq "$first" $((first + 3)) "${authentication[@]}"
	if [[ -z $for_faults ]]; then
		rocketmq_standalone strict $((first + 4)) $((first + 7)) autoCreateTopicEnable=false timerWheelEnable=false \
			brokerRole=SYNC_MASTER totalReplicas=2 inSyncReplicas=2 slaveTimeout=100
		advertised=127.0.0.2 rocketmq_standalone guarded $((first + 8)) $((first + 11)) "${authentication[@]}" authorizationEnabled=true \
			"authorizationMetadataProvider=$auth.authorization.provider.LocalAuthorizationMetadataProvider"
		write_mqadmin
		await grep -q 'broker.*boot success' strict.log
		await grep -q 'broker.*boot success' guarded.log
		publish ROCKETMQ_STRICT "rocketmq://127.0.0.1:$((first + 4))"
		publish ROCKETMQ_STRICT_BROKER "127.0.0.1:$((first + 7))"
		publish ROCKETMQ_GUARDED "rocketmq://tarry:$password@127.0.0.1:$((first + 8))"
		publish ROCKETMQ_GUARDED_BROKER "127.0.0.1:$((first + 11))"
		publish ROCKETMQ_MQADMIN "$dir/mqadmin"
	fi
	await grep -q 'broker.*boot success' rocketmq.log
	publish ROCKETMQ "rocketmq://tarry:$password@localhost:$first"
	publish ROCKETMQ_BROKER "127.0.0.1:$((first + 3))"
}
