# A server and one worker on this host. Put the files that docs/farm.md makes into secrets/ beside this file, readable
# by user 7711, with a certificate for the name "server" and for the name that other machines use.
name: hone

x-hone: &hone
  image: hone:0.2.0
  build:
    context: ../..
    dockerfile: deploy/container/Containerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  stop_grace_period: 40s

services:
  server:
    <<: *hone
    command:
      - serve
      - --db=/data/hone.db
      - --listen=0.0.0.0:7711
      - --http=0.0.0.0:7712
      - --token-file=/run/secrets/client.token
      - --worker-token-file=/run/secrets/worker.token
      - --tls-cert=/run/secrets/server.crt
      - --tls-key=/run/secrets/server.key
    ports: ["7711:7711", "7712:7712"]
    volumes: [log:/data]
    secrets: [client.token, worker.token, server.crt, server.key]

  # Containers cannot see each other's claims on cores, so give each worker a service and a cpuset of its own.
  worker:
    <<: *hone
    command:
      - worker
      - --server=server:7711
      - --token-file=/run/secrets/worker.token
      - --tls-ca=/run/secrets/ca.crt
    cpuset: "1"
    depends_on: [server]
    secrets: [worker.token, ca.crt]

volumes:
  log:

secrets:
  ca.crt: {file: secrets/ca.crt}
  client.token: {file: secrets/client.token}
  server.crt: {file: secrets/server.crt}
  server.key: {file: secrets/server.key}
  worker.token: {file: secrets/worker.token}
