# One KRaft node that compacts eagerly, with a second listener for TLS and SASL.
# A third, with SASL alone, is for a user who has only the rights that a test grants.
# A fourth advertises an address where nothing listens until a benchmark puts a relay there.

start_kafka() {
	local jars first
	need_jars kafka
	take_port first 5
	local secure=$((first + 1)) controller=$((first + 2)) limited=$((first + 3)) relayed=$((first + 4)) login=org.apache.kafka.common.security
	certify
	cat server.key server.pem >keystore.pem
	cat >server.properties <<END
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:$controller
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:$first,SASL_SSL://127.0.0.1:$secure,SASL_PLAINTEXT://127.0.0.1:$limited,RELAYED://127.0.0.1:$relayed,CONTROLLER://127.0.0.1:$controller
advertised.listeners=PLAINTEXT://$advertised:$first,SASL_SSL://localhost:$secure,SASL_PLAINTEXT://127.0.0.1:$limited,RELAYED://127.0.0.2:$relayed
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,RELAYED:PLAINTEXT,CONTROLLER:PLAINTEXT
log.dirs=$dir/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
log.cleaner.backoff.ms=200
log.cleaner.dedupe.buffer.size=33554432
log.segment.delete.delay.ms=1000
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:tarry
ssl.keystore.type=PEM
ssl.keystore.location=$dir/keystore.pem
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config=$login.plain.PlainLoginModule required user_tarry="$password";
listener.name.sasl_plaintext.plain.sasl.jaas.config=$login.plain.PlainLoginModule required user_limited="$password";
listener.name.sasl_plaintext.sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=$login.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=$login.scram.ScramLoginModule required;
END
	java -cp "$jars/*" kafka.tools.StorageTool format --cluster-id tarry-test-cluster-000 --config server.properties \
		--add-scram "SCRAM-SHA-256=[name=tarry,password=$password]" \
		--add-scram "SCRAM-SHA-512=[name=tarry,password=$password]" >format.log 2>&1
	launch kafka java -Xmx768m -XX:+UseParallelGC -Djava.net.preferIPv4Stack=true -cp "$jars/*" kafka.Kafka server.properties
	await grep -q 'Kafka Server started' kafka.log
	# A new JVM serves its first requests several times as slowly, so they are not left to a test.
	# At another address it cannot be reached until the test has put a proxy there.
	if [[ $advertised == 127.0.0.1 ]]; then
		await java -cp "$jars/*" org.apache.kafka.tools.EndToEndLatency --bootstrap-server "127.0.0.1:$first" \
			--topic warm-up --num-records 200 --producer-acks all --record-size 256
	fi
	publish KAFKA "kafka://127.0.0.1:$first"
	publish KAFKA_TLS "kafka://tarry:$password@localhost:$secure?tls_ca=$dir/ca.pem"
	publish KAFKA_RELAYED "kafka://127.0.0.1:$relayed"
	publish KAFKA_LIMITED "kafka://limited:$password@127.0.0.1:$limited"
}
