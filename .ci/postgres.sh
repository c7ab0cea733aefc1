# A private PostgreSQL for checks. Source lib.sh first, then:
#   trap stop_postgres EXIT; start_postgres

# free_port: prints a loopback port that nothing listens on.
free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# postgres_tool NAME ARGUMENT...: runs one of the server's programs, which refuse to run as root.
postgres_tool() {
  local as=() bin
  bin="$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -1)"
  [ "$(id -u)" != 0 ] || as=(runuser -u postgres --)
  (cd "$POSTGRES_DIR" && "${as[@]}" "$bin/$1" "${@:2}")
}

# postgres_certificates: writes two authorities, and a certificate for localhost from the first.
postgres_certificates() (
  cd "$POSTGRES_DIR"
  new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
  for name in ca other-ca; do
    "${new[@]}" -subj "/CN=$name" -keyout $name.key -out $name.crt
  done
  "${new[@]}" -subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
) 2>/dev/null

# start_postgres: starts an empty server on loopback, and exports TEST_POSTGRES_URL and POSTGRES_DIR.
start_postgres() {
  local port password
  apt_install postgresql openssl
  POSTGRES_DIR="$(mktemp -d)"
  port="$(free_port)"
  password="$(python3 -c 'import secrets; print(secrets.token_hex())')"
  echo "$password" >"$POSTGRES_DIR/password"
  postgres_certificates
  [ "$(id -u)" != 0 ] || chown -R postgres "$POSTGRES_DIR"
  postgres_tool initdb --pgdata data --username test --pwfile password --auth scram-sha-256 \
    --encoding UTF8 --no-locale --no-sync >/dev/null
  postgres_tool pg_ctl start --pgdata data --log log --wait --silent \
    -o "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories= -c max_connections=300" \
    -o "-c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key" ||
    { cat "$POSTGRES_DIR/log" >&2; return 1; }
  export POSTGRES_DIR TEST_POSTGRES_URL="postgres://test:$password@127.0.0.1:$port/postgres"
}

# start_pgbouncer: puts PgBouncer in transaction mode before that server, and points
# TEST_POSTGRES_URL at it. Few server connections make its clients change theirs often.
start_pgbouncer() {
  local port server_port="${TEST_POSTGRES_URL##*:}" as=()
  apt_install pgbouncer
  port="$(free_port)"
  echo "\"test\" \"$(cat "$POSTGRES_DIR/password")\"" >"$POSTGRES_DIR/users"
  cat >"$POSTGRES_DIR/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=${server_port%/*}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $POSTGRES_DIR/users
pool_mode = transaction
default_pool_size = 4
server_round_robin = 1
server_idle_timeout = 5
max_client_conn = 500
logfile = $POSTGRES_DIR/pgbouncer.log
INI
  [ "$(id -u)" != 0 ] || as=(--user postgres)
  /usr/sbin/pgbouncer --quiet "${as[@]}" "$POSTGRES_DIR/pgbouncer.ini" &
  PGBOUNCER_PID=$!
  TEST_POSTGRES_URL="${TEST_POSTGRES_URL%:*}:$port/postgres"
  timeout 30 bash -c 'until psql "$0" --no-psqlrc -c "" 2>/dev/null; do sleep 0.05; done' "$TEST_POSTGRES_URL" ||
    { cat "$POSTGRES_DIR/pgbouncer.log" >&2; return 1; }
}

# stop_postgres: stops that server and its PgBouncer, if there are any, and deletes their files.
stop_postgres() {
  [ -n "${POSTGRES_DIR:-}" ] || return 0
  [ -z "${PGBOUNCER_PID:-}" ] || kill "$PGBOUNCER_PID" || true
  postgres_tool pg_ctl stop --pgdata data --mode immediate --silent || true
  rm -rf "$POSTGRES_DIR"
  unset PGBOUNCER_PID POSTGRES_DIR TEST_POSTGRES_URL
}
