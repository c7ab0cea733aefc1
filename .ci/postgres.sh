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

# start_postgres: starts an empty server on loopback, and exports TEST_POSTGRES_URL.
start_postgres() {
  local port password
  apt_install postgresql
  POSTGRES_DIR="$(mktemp -d)"
  port="$(free_port)"
  password="$(python3 -c 'import secrets; print(secrets.token_hex())')"
  echo "$password" >"$POSTGRES_DIR/password"
  [ "$(id -u)" != 0 ] || chown -R postgres "$POSTGRES_DIR"
  postgres_tool initdb --pgdata data --username test --pwfile password --auth scram-sha-256 \
    --encoding UTF8 --no-locale --no-sync >/dev/null
  postgres_tool pg_ctl start --pgdata data --log log --wait --silent \
    -o "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories= -c max_connections=300" ||
    { cat "$POSTGRES_DIR/log" >&2; return 1; }
  export TEST_POSTGRES_URL="postgres://test:$password@127.0.0.1:$port/postgres"
}

# stop_postgres: stops that server, if there is one, and deletes its files.
stop_postgres() {
  [ -n "${POSTGRES_DIR:-}" ] || return 0
  postgres_tool pg_ctl stop --pgdata data --mode immediate --silent || true
  rm -rf "$POSTGRES_DIR"
  unset POSTGRES_DIR TEST_POSTGRES_URL
}
