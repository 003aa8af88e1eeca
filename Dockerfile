FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/leasegate/leasegate/internal/build.release=$VERSION" \
      -o /out/leasegate ./cmd/leasegate \
 && mkdir /out/empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /out/empty /var/lib/leasegate
COPY --from=build --chown=65532:65532 /out/empty /tmp
COPY --from=build /out/leasegate /usr/local/bin/leasegate
COPY LICENSE /usr/share/doc/leasegate/
USER 65532:65532
# Mount the folder that holds leasegate.yaml here, and set data_dir: /var/lib/leasegate.
WORKDIR /etc/leasegate
EXPOSE 7700 7701
ENTRYPOINT ["/usr/local/bin/leasegate"]
CMD ["serve"]
