# UNTESTED: this image has never been built. docs/install.md says how to run it.

FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN mkdir /package && tar -xzf "$(scripts/package)" -C /package --strip-components=1

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 5460 threescore \
    && install -d -o threescore -m 700 /var/lib/threescore
COPY --from=build /package/threescore /usr/local/bin/
COPY --from=build /package/LICENSE /package/threescore.toml /usr/share/doc/threescore/
USER threescore
# The data directory, and beside it the key file and the audit log.
WORKDIR /var/lib/threescore
VOLUME /var/lib/threescore
EXPOSE 5460
ENTRYPOINT ["threescore"]
CMD ["serve", "--listen", "0.0.0.0:5460"]
