package sdktest

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// reflectKey demands the key, and gives it back in a trailer.
func reflectKey(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	sent, _ := metadata.FromIncomingContext(ctx)
	if fmt.Sprint(sent["authorization"]) != "[Bearer "+apiKey+"]" || strings.Contains(fmt.Sprint(sent), "lease-") {
		return nil, status.Error(codes.Unauthenticated, "wrong metadata")
	}
	_ = grpc.SetTrailer(ctx, metadata.Pairs("echo", apiKey))
	return next(ctx, req)
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, states := grpc.NewServer(grpc.UnaryInterceptor(reflectKey)), health.NewServer()
	healthpb.RegisterHealthServer(server, states)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	g := serveOne(t, "http://"+listener.Addr().String(), "type: oauth_bearer")
	lease := g.useRoutes(t, "POST /grpc.health.v1.Health/Check", "POST /grpc.health.v1.Health/Watch")
	conn, err := grpc.NewClient("passthrough:///"+strings.TrimPrefix(g.url, "http://"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(t, err)
	defer conn.Close()
	client := healthpb.NewHealthClient(conn)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "leasegate-lease", lease.Lease.ID, "authorization", placeholder)

	t.Run("unary", func(t *testing.T) {
		for _, compression := range []grpc.CallOption{grpc.EmptyCallOption{}, grpc.UseCompressor(gzip.Name)} {
			var trailer metadata.MD
			reply, err := client.Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Trailer(&trailer), compression)
			must(t, err)
			same(t, "reply", fmt.Sprint(reply.GetStatus(), trailer["echo"]), "SERVING ["+maskedKey+"]")
		}
	})
	t.Run("streaming", func(t *testing.T) {
		watch, err := client.Watch(ctx, &healthpb.HealthCheckRequest{Service: "db"})
		must(t, err)
		for _, state := range []healthpb.HealthCheckResponse_ServingStatus{
			healthpb.HealthCheckResponse_SERVICE_UNKNOWN, healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING,
		} {
			if state != healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
				states.SetServingStatus("db", state)
			}
			reply, err := watch.Recv()
			must(t, err)
			same(t, "state", reply.GetStatus(), state)
		}
	})
	t.Run("errors", func(t *testing.T) {
		_, err := client.Check(ctx, &healthpb.HealthCheckRequest{Service: "absent"})
		same(t, "the upstream's error", fmt.Sprint(err), "rpc error: code = NotFound desc = unknown service")
		_, err = client.List(ctx, &healthpb.HealthListRequest{})
		same(t, "the gateway's refusal", status.Code(err), codes.PermissionDenied)
	})
}
