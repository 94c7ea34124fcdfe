# Towline, a remote runner and the sidecar. docs/guides/deploy.md says how to build the image and what goes in .env.
name: towline

x-common: &common
  image: ${TOWLINE_IMAGE:-towline}
  restart: unless-stopped
  # Longer than limits.drain_delay, limits.drain and limits.grace together.
  stop_grace_period: 30s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  towline:
    <<: *common
    depends_on:
      runner:
        condition: service_healthy
    environment:
      CLAUDE_API_URL: ${CLAUDE_API_URL:-http://runner:8003}
      RUNNER_TOKEN: ${RUNNER_TOKEN:?set it to a random secret}
    ports: ["127.0.0.1:8003:8003"]
    volumes:
      - data:/var/lib/towline
      - queue:/run/supervise/queue
      # The folder, not the file, so that a reload sees a file that an editor has replaced.
      - ./towline:/etc/towline:ro
      - type: bind
        source: ${PRP_DIR:?set it to the folder of your plans}
        target: /srv/prps
        bind:
          # Docker would make it as root, and Towline writes answers into plans.
          create_host_path: false

  # Commands run here, away from Towline's keys and plans. Its health check is the image's.
  runner:
    <<: *common
    image: ${RUNNER_IMAGE:-${TOWLINE_IMAGE:-towline}}
    environment:
      TOWLINE_ADMIN_TOKEN: ${RUNNER_TOKEN:?set it to a random secret}
    volumes:
      - runner-data:/var/lib/towline
      - runner-home:/home/towline
      - ./runner:/etc/towline:ro

  # It shares the queue with Towline, and nothing else. Put a sandboxed agent on its network.
  sidecar:
    <<: *common
    command: [supervise]
    environment:
      SUPERVISE_BOTTLE_SLUG: ${SUPERVISE_BOTTLE_SLUG:-dev}
      SUPERVISE_QUEUE_DIR: /run/supervise/queue
      SUPERVISE_BIND: 0.0.0.0
      SUPERVISE_PORT: "9100"
    healthcheck:
      test: [CMD, curl, --fail, --silent, --show-error, --noproxy, "*", "http://127.0.0.1:9100/health"]
    read_only: true
    networks: [sandbox]
    ports: ["127.0.0.1:9100:9100"]
    volumes:
      - queue:/run/supervise/queue

networks:
  sandbox:

volumes:
  data:
  queue:
  runner-data:
  runner-home:
