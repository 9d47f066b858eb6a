# Build it in the folder of an unpacked release archive for Linux:
#
#   docker build -f examples/kubernetes/Dockerfile -t registry.example/ardgate:1 .
#
# The base image has the system's TLS roots, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY ardgate THIRD-PARTY-NOTICES.txt /
ENTRYPOINT ["/ardgate"]
