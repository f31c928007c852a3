/* Launches a recurring list of kernels as one CUDA graph. A launch takes the host about 4 us, which
 * is more than most kernels of a small tree take the GPU.
 *
 * Between `begin_graph` and `end_graph`, launches are only recorded. If the list has the same
 * kernels as the last one, the graph is kept, and only the nodes that differ are updated. CUDA's
 * stream capture is not used, because it would make cudaDeviceSynchronize fail on other threads. */
#include "gpu.cuh"

namespace
{

/* A launch in the form that CUDA's calls take. */
struct NodeParameters : cudaKernelNodeParams {
    void *arguments[Launch::MAX_ARGUMENTS];

    explicit NodeParameters(Launch &launch) : cudaKernelNodeParams{}
    {
        for (unsigned i = 0; i < Launch::MAX_ARGUMENTS; i++)
            arguments[i] = launch.bytes + launch.offsets[i];
        func = const_cast<void *>(launch.kernel);
        gridDim = launch.blocks;
        blockDim = launch.threads;
        sharedMemBytes = launch.shared_bytes;
        kernelParams = arguments;
    }
};

bool has_same_kernels(const Graph &graph)
{
    for (unsigned i = 0; i < graph.node_count; i++)
        if (graph.launches[i].kernel != graph.recorded[i].kernel)
            return false;
    return graph.node_count == graph.recorded_count;
}

bool is_same(const Launch &a, const Launch &b)
{
    return memcmp(&a.blocks, &b.blocks, sizeof a.blocks) == 0 && a.threads == b.threads &&
           a.shared_bytes == b.shared_bytes && memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

void update_nodes(Gpu &gpu)
{
    Graph &graph = gpu.graph;
    for (unsigned i = 0; i < graph.node_count; i++) {
        if (is_same(graph.launches[i], graph.recorded[i]))
            continue;
        const NodeParameters parameters(graph.launches[i] = graph.recorded[i]);
        gpu.check(cudaGraphExecKernelNodeSetParams(graph.executable, graph.nodes[i], &parameters));
    }
}

/* Makes a new graph, in which each recorded launch follows the one before. */
void instantiate(Gpu &gpu)
{
    Graph &graph = gpu.graph;
    pgb_cuda_destroy_graph(graph);
    gpu.check(cudaGraphCreate(&graph.graph, 0));
    for (unsigned i = 0; i < graph.recorded_count && gpu.failure == cudaSuccess; i++) {
        const NodeParameters parameters(graph.launches[i] = graph.recorded[i]);
        gpu.check(cudaGraphAddKernelNode(&graph.nodes[i], graph.graph,
                                         i > 0 ? &graph.nodes[i - 1] : nullptr, i > 0,
                                         &parameters));
    }
    if (gpu.failure == cudaSuccess)
        gpu.check(cudaGraphInstantiate(&graph.executable, graph.graph, 0));
    graph.node_count = graph.recorded_count;
}

void begin_graph(pgb_backend *self)
{
    reinterpret_cast<Gpu *>(self)->graph.is_recording = true;
}

void end_graph(pgb_backend *self)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    Graph &graph = gpu.graph;
    graph.is_recording = false;
    if (gpu.failure == cudaSuccess && graph.recorded_count > 0) {
        (has_same_kernels(graph) ? update_nodes : instantiate)(gpu);
        if (gpu.failure == cudaSuccess)
            gpu.check(cudaGraphLaunch(graph.executable, gpu.queues[PGB_COMPUTE]));
    }
    graph.recorded_count = 0;
}

} // namespace

void Gpu::launch_recorded()
{
    for (unsigned i = 0; i < graph.recorded_count && failure == cudaSuccess; i++) {
        const NodeParameters launch(graph.recorded[i]);
        check(cudaLaunchKernel(launch.func, launch.gridDim, launch.blockDim, launch.kernelParams,
                               launch.sharedMemBytes, queues[PGB_COMPUTE]));
    }
    graph.recorded_count = 0;
}

void pgb_cuda_destroy_graph(Graph &graph)
{
    if (graph.executable)
        cudaGraphExecDestroy(graph.executable);
    if (graph.graph)
        cudaGraphDestroy(graph.graph);
    graph.executable = nullptr;
    graph.graph = nullptr;
}

void pgb_cuda_graph_ops(Gpu &gpu)
{
    gpu.backend.ops.begin_graph = begin_graph;
    gpu.backend.ops.end_graph = end_graph;
}
