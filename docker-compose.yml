# A board, a host that captures, and a broker. docs/docker.md is the manual.
name: ksreplay

services:
  board:
    build: .
    init: true
    # 0.0.0.0 is the container's own network. This machine offers the board on loopback only.
    command: [ksreplay, emulate, --listen, 0.0.0.0]
    cap_add: [SYS_NICE] # For the priority of QEMU's CPU thread.
    ports:
      - 127.0.0.1:55550:55550/tcp
      - 127.0.0.1:55551:55551/udp
    # The check only looks at the port: a connection would disturb the board's timing.
    healthcheck:
      test: [CMD-SHELL, "ss -Hltn sport = :55550 | grep -q ."]
      interval: 5s
      start_period: 30s

  mosquitto:
    build: .
    init: true
    user: nobody
    command: [mosquitto, -c, docker/mosquitto.conf]
    ports:
      - 127.0.0.1:1883:1883/tcp

  host:
    build: .
    init: true
    entrypoint: [as-owner, ksreplay]
    command: [send, sample, --board, board, --proto, tcp, --rows, "64", --flows, "32", --mqtt, "mqtt://mosquitto"]
    cap_add: [NET_RAW]
    environment:
      HOME: /tmp
    working_dir: /work
    volumes:
      - .:/work
    stop_grace_period: 1m # An interrupted run stores its rows first.
    depends_on:
      board:
        condition: service_healthy
      mosquitto:
        condition: service_started
