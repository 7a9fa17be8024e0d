// Answers as kube-scheduler's DRA allocator would. Each line of input is a case, and each line of output its verdict.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	core "k8s.io/api/core/v1"
	resource "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
)

// A question is either a selector with one slice of one device, or a node with the claims of one pod.
type question struct {
	Selector  string
	Node      core.Node
	Classes   classes
	Slices    []*resource.ResourceSlice
	Allocated []*resource.ResourceClaim
	Claims    []*resource.ResourceClaim
}

type answer struct {
	Verdict     string                      `json:"verdict"`
	Cause       string                      `json:"cause,omitempty"`
	Allocations []resource.AllocationResult `json:"allocations,omitempty"`
}

type classes []*resource.DeviceClass

func (all classes) List() ([]*resource.DeviceClass, error) { return all, nil }

func (all classes) Get(name string) (*resource.DeviceClass, error) {
	for _, class := range all {
		if class.Name == name {
			return class, nil
		}
	}
	return nil, fmt.Errorf("no DeviceClass %s", name)
}

var (
	// Tutti cannot see the gates, and takes an object's fields as proof of theirs. Fractional ranges have no field.
	features = structured.Features{
		AdminAccess: true, CompatibilityGroups: true, ConsumableCapacity: true, DeviceBindingAndStatus: true,
		DeviceTaints: true, ListTypeAttributes: true, OptionalNodeOperations: true, PartitionableDevices: true,
		PrioritizedList: true,
	}
	compiled = cel.NewCache(1000, cel.Features{EnableConsumableCapacity: true, EnableListTypeAttributes: true})
)

func evaluate(q question) answer {
	program := compiled.GetOrCompile(q.Selector)
	if program.Error != nil {
		return answer{Verdict: "rejected", Cause: program.Error.Error()}
	}
	device := q.Slices[0].Spec.Devices[0]
	matches, _, err := program.DeviceMatches(context.Background(), cel.Device{
		Driver: q.Slices[0].Spec.Driver, AllowMultipleAllocations: device.AllowMultipleAllocations,
		Attributes: device.Attributes, Capacity: device.Capacity,
	})
	if err != nil {
		return answer{Verdict: "error", Cause: err.Error()}
	}
	return answer{Verdict: fmt.Sprint(matches)}
}

func inUse(claims []*resource.ResourceClaim) structured.AllocatedState {
	state := structured.AllocatedState{
		AllocatedDevices:         sets.New[structured.DeviceID](),
		AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
	}
	for _, claim := range claims {
		for _, result := range claim.Status.Allocation.Devices.Results {
			id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
			if result.ShareID == nil {
				state.AllocatedDevices.Insert(id)
				continue
			}
			state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
	return state
}

func allocate(q question) answer {
	ctx := context.Background()
	allocator, err := structured.NewAllocator(ctx, features, inUse(q.Allocated), q.Classes, q.Slices, compiled)
	if err != nil {
		log.Fatal(err)
	}
	allocations, err := allocator.Allocate(ctx, &q.Node, q.Claims)
	switch {
	case err != nil:
		return answer{Verdict: "error", Cause: err.Error()}
	case allocations == nil:
		return answer{Verdict: "false"}
	}
	return answer{Verdict: "true", Allocations: allocations}
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	input.DisallowUnknownFields()
	for input.More() {
		var q question
		if err := input.Decode(&q); err != nil {
			log.Fatal(err)
		}
		respond := allocate
		if q.Selector != "" {
			respond = evaluate
		}
		if err := output.Encode(respond(q)); err != nil {
			log.Fatal(err)
		}
	}
}
