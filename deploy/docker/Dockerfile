# From the top of the tree: docker build -f deploy/docker/Dockerfile -t weir .

FROM debian:12-slim AS build
WORKDIR /src
COPY deploy/setup.sh deploy/
COPY deploy/packages/build.txt deploy/packages/
RUN deploy/setup.sh build
COPY . .
RUN make build/weir && strip build/weir

FROM debian:12-slim
COPY deploy/setup.sh /tmp/deploy/
COPY deploy/packages/run.txt /tmp/deploy/packages/
# A new volume takes its owner and mode from the directory that it covers.
RUN /tmp/deploy/setup.sh run && rm -rf /tmp/deploy /var/lib/apt/lists/* \
    && useradd --system --uid 740 --home-dir /var/lib/weir weir \
    && install -d -o weir -m 700 /var/lib/weir /var/lib/weir/data /var/lib/weir/keys
COPY --from=build /src/build/weir /usr/local/bin/
USER weir
WORKDIR /var/lib/weir
EXPOSE 7400-7409
ENTRYPOINT ["weir"]
CMD ["up", "--dir", "data"]
