package cmd

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/leasegate/leasegate/crp"
)

func (a *app) agentCommand() *cobra.Command {
	var gateway connection
	calling := func(command *cobra.Command, call registryCall) *cobra.Command {
		command.RunE = func(command *cobra.Command, args []string) error {
			client, err := a.connect(&gateway)
			if err != nil {
				return err
			}
			return advise(call(command.Context(), client, args))
		}
		return a.withJSON(command)
	}
	return gateway.register(group("agent", "Keep the agent registry, as a consumer that manages agents",
		calling(a.agentPutCommand()),
		calling(&cobra.Command{
			Use: "list", Short: "List the agents that the caller manages",
			Example: "  leasegate agent list --json", Args: cobra.NoArgs,
		}, a.listAgents),
		calling(&cobra.Command{
			Use: "show ID", Short: "Show one agent",
			Example: "  leasegate agent show agent-7", Args: cobra.ExactArgs(1),
		}, a.showAgent),
		calling(&cobra.Command{
			Use: "retire ID", Short: "End an agent's registration and all its leases",
			Example: "  leasegate agent retire agent-7", Args: cobra.ExactArgs(1),
		}, a.retireAgent),
	))
}

type registryCall func(ctx context.Context, client *crp.Client, args []string) error

func (a *app) agentPutCommand() (*cobra.Command, registryCall) {
	var registration crp.Registration
	command := &cobra.Command{
		Use:   "put ID",
		Short: "Register an agent, or replace its registration",
		Example: "  leasegate agent put agent-7 --consumer pods --subject system:serviceaccount:agents:seven \\\n" +
			"    --attribute client_id=crm-seven --expires 24h",
		Args: cobra.ExactArgs(1),
	}
	flags := command.Flags()
	flags.StringVar(&registration.Consumer, "consumer", "", "the `consumer` whose workload acts as this agent")
	flags.StringVar(&registration.Subject, "subject", "", "that workload's `subject`")
	flags.Func("attribute", "a `NAME=VALUE` for ${agent.NAME} and for conditions; repeatable", setAttribute(&registration.Attributes))
	flags.Func("expires", "when the registration ends, as a `duration` from now or an RFC 3339 time (default never)", setMoment(&registration.ExpiresAt))
	return command, func(ctx context.Context, client *crp.Client, args []string) error {
		agent, err := client.PutAgent(ctx, args[0], registration)
		if err != nil {
			return err
		}
		return a.print(agent, agentRows(agent))
	}
}

func (a *app) listAgents(ctx context.Context, client *crp.Client, _ []string) error {
	agents, err := client.Agents(ctx)
	if err != nil {
		return err
	}
	return a.print(crp.AgentPage{Agents: agents}, agentRows(agents...))
}

func (a *app) showAgent(ctx context.Context, client *crp.Client, args []string) error {
	agent, err := client.Agent(ctx, args[0])
	if err != nil {
		return err
	}
	return a.print(agent, agentRows(agent))
}

func (a *app) retireAgent(ctx context.Context, client *crp.Client, args []string) error {
	retirement, err := client.RetireAgent(ctx, args[0])
	if err != nil {
		return err
	}
	return a.print(retirement, func(t *table) {
		t.row("retired", retirement.ID)
		t.row("leases ended", fmt.Sprint(len(retirement.AffectedLeases)))
		t.row("refused until", retirement.Until.Format(time.RFC3339)+", or until it is registered again")
	})
}

func agentRows(agents ...crp.Agent) func(*table) {
	return func(t *table) {
		t.row("ID", "CONSUMER", "SUBJECT", "EXPIRES", "ATTRIBUTES")
		for _, agent := range agents {
			var attributes []string
			for _, name := range slices.Sorted(maps.Keys(agent.Attributes)) {
				attributes = append(attributes, name+"="+agent.Attributes[name])
			}
			expires := "never"
			if !agent.ExpiresAt.IsZero() {
				expires = agent.ExpiresAt.Format(time.RFC3339)
			}
			t.row(agent.ID, agent.Consumer, agent.Subject, expires, strings.Join(attributes, " "))
		}
	}
}
