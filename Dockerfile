# For machines that do not run Linux. On Linux, `breakfix image` packs the binary with no engine or registry.
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --features autoscaler --bin breakfix

FROM debian:bookworm-slim AS libraries
COPY --from=build /src/target/dist/breakfix /image/breakfix
RUN ldd /image/breakfix | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory /image \
 && ln -s breakfix /image/breakfix-autoscaler

FROM scratch
COPY --from=libraries /image /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENTRYPOINT ["/breakfix"]
