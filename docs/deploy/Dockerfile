# Untested: it has never been built. From the repository's root: docker build -f docs/deploy/Dockerfile -t writ .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home writ
COPY --from=build /src/target/release/writ /usr/local/bin/writ
USER 10001
ENV WRIT_HOME=/home/writ/home
EXPOSE 7420 8420
ENTRYPOINT ["writ"]
CMD ["serve", "--log-format", "json"]
