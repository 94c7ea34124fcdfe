# Both stages are of one Debian release, because the binary links to its C library.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --profile dist --locked --package towline \
    && cp target/dist/towline /usr/local/bin/towline

FROM debian:bookworm-slim
# Debian drops a package's version once it has a fix, so pins would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl tini \
    && rm -rf /var/lib/apt/lists/*
# A new volume takes the owner and mode of the folder that it covers.
RUN useradd --uid 1000 --user-group --create-home towline \
    && install --directory /etc/towline /run/supervise \
    && install --directory --owner towline --group towline --mode 700 /var/lib/towline /run/supervise/queue \
    && touch /etc/towline/towline.toml
COPY --from=build /usr/local/bin/towline /usr/local/bin/towline

ENV TOWLINE_DATA_DIR=/var/lib/towline
ENV TOWLINE_CONFIG=/etc/towline/towline.toml
USER 1000:1000
WORKDIR /home/towline
VOLUME ["/var/lib/towline"]
EXPOSE 8003

# A probe needs no key, and plain HTTP from the daemon's own machine works with [tls] too.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "--show-error", "--noproxy", "*", "http://127.0.0.1:8003/readyz"]

# tini passes signals on, and reaps the keepers and commands that lose their parent.
ENTRYPOINT ["tini", "--", "towline"]
CMD ["serve", "--listen", "0.0.0.0:8003"]
