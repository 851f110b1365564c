# From the repository's root: docker build -f deploy/Dockerfile -t drover:0.1.0 .
FROM rust:1.95 AS build
WORKDIR /build
COPY . .
# `cargo rustc` links only the binary statically; proc macros cannot be built that way.
RUN for program in drover drover-task; do \
      cargo rustc --release --locked --bin $program -- -C target-feature=+crt-static || exit; \
    done

FROM scratch
COPY --from=build /build/target/release/drover /build/target/release/drover-task /
USER 65532:65532
ENTRYPOINT ["/drover"]
