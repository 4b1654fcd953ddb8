// Hopwatch is an OpenAI-compatible gateway that says where every request's time went.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal asks for a clean stop; a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	ran := false
	noteRun(root, &ran)

	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	_, _ = fmt.Fprintln(stderr, "hopwatch:", strings.TrimSpace(err.Error()))
	if _, misused := errors.AsType[usageError](err); ran && !misused {
		return exitFailure
	}
	_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", command.CommandPath())
	return exitUsage
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "hopwatch",
		Short:         "An OpenAI-compatible gateway that says where every request's time went",
		Example:       "  hopwatch demo\n  hopwatch serve --upstream http://127.0.0.1:8000/v1",
		Version:       readBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newDemoCommand(), newServeCommand(), newCheckCommand(), newWhyCommand(), newKeysCommand(), newUsageCommand(), newSimCommand(), newBenchCommand(), newVersionCommand())
	return root
}

// noteRun sets ran once a command's own code starts. Any error before that is
// cobra's verdict on the command line, for which it has no type.
func noteRun(command *cobra.Command, ran *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(cmd *cobra.Command, args []string) error {
			*ran = true
			return run(cmd, args)
		}
	}
	for _, child := range command.Commands() {
		noteRun(child, ran)
	}
}

// A usageError is a mistake in the command line that a command finds by itself.
type usageError struct{ error }

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
