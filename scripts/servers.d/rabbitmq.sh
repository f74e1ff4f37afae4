# RabbitMQ with its management API, and a second virtual host behind TLS.

# prepare_rabbitmq finds the programs, writes what all nodes share, and sets "sbin"
# and "epmd" for rabbitmq_node.
prepare_rabbitmq() {
	need rabbitmq-defaults rabbitmq-server rabbitmq-server # Debian's other scripts insist on its own user
	local root
	sbin=$(dirname "$(readlink -f "$(command -v rabbitmq-defaults)")")
	root=$(dirname "$(dirname "$(readlink -f "$(command -v erl)")")")
	if [[ $root == "$packages"/debian-* ]]; then # its launcher knows only the usual place
		sed -i "s|=/usr/lib/erlang|=$root|" "$root/bin/erl"
	fi
	echo '[rabbitmq_management].' >enabled_plugins
	# The one setting that docs/rabbitdlx.md asks for.
	echo '[{rabbit, [{dead_letter_worker_publisher_confirm_timeout, 5000}]}].' >advanced.config
	cat >definitions.json <<END
{"vhosts": [{"name": "/"}, {"name": "shop/eu"}],
 "users": [{"name": "tarry", "password": "$password", "tags": "administrator"}],
 "permissions": [{"user": "tarry", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"},
                 {"user": "tarry", "vhost": "shop/eu", "configure": ".*", "write": ".*", "read": ".*"}]}
END
	take_port epmd
	launch epmd env ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT="$epmd" epmd
	await listening "$epmd"
}

# rabbitmq_node PROCESS AMQP_PORT HTTP_PORT [SETTING...] also writes with-PROCESS,
# which runs one of the broker's programs in the node's environment.
rabbitmq_node() {
	local node=$1 distribution
	take_port distribution
	printf '%s\n' "listeners.tcp.1 = 127.0.0.1:$2" "management.tcp.ip = 127.0.0.1" "management.tcp.port = $3" "${@:4}" >"$node.conf"
	cat >"with-$node" <<END
#!/usr/bin/env bash
export PATH='$sbin:$PATH' LD_LIBRARY_PATH='${LD_LIBRARY_PATH:-}' HOME='$dir' LC_ALL=C.UTF-8
export ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT=$epmd RABBITMQ_DIST_PORT=$distribution RABBITMQ_NODENAME=$node@localhost
export RABBITMQ_CONFIG_FILE='$dir/$node.conf' RABBITMQ_CONF_ENV_FILE='$dir/none' RABBITMQ_ADVANCED_CONFIG_FILE='$dir/advanced.config'
export RABBITMQ_ENABLED_PLUGINS_FILE='$dir/enabled_plugins' RABBITMQ_MNESIA_BASE='$dir/data' RABBITMQ_LOG_BASE='$dir' RABBITMQ_LOGS=-
export RABBITMQ_PLUGINS_DIR='$sbin/../plugins'
export ERL_FLAGS='-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}'
export RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='+sbwt none +sbwtdcpu none +sbwtdio none'
exec "\$@"
END
	chmod +x "with-$node"
	launch "$node" "./with-$node" rabbitmq-server
}

start_rabbitmq() {
	local amqp tls http sbin epmd
	prepare_rabbitmq
	take_port amqp
	take_port tls
	take_port http
	certify
	rabbitmq_node rabbitmq "$amqp" "$http" "load_definitions = $dir/definitions.json" "listeners.ssl.1 = 127.0.0.1:$tls" \
		"ssl_options.cacertfile = $dir/ca.pem" "ssl_options.certfile = $dir/server.pem" "ssl_options.keyfile = $dir/server.key" \
		"ssl_options.verify = verify_none" "ssl_options.fail_if_no_peer_cert = false"
	await grep -q 'Server startup complete' rabbitmq.log
	publish RABBITMQ "amqp://tarry:$password@127.0.0.1:$amqp?management=http://127.0.0.1:$http"
	publish RABBITMQ_TLS "amqps://tarry:$password@localhost:$tls/shop%2Feu?tls_ca=$dir/ca.pem&management=http://127.0.0.1:$http"
	publish RABBITMQ_WRAPPER "$dir/with-rabbitmq"
}
