/* Launches a recurring list of kernels as one CUDA graph. A launch takes the host about 4 us, which
 * is more than most kernels of a small tree take the GPU.
 *
 * Between `begin_graph` and `end_graph`, launches are only recorded. If a recent graph has the same
 * kernels, it is used again, and only the nodes that differ are updated. CUDA's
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

bool have_same_kernels(const LaunchList &a, const LaunchList &b)
{
    for (unsigned i = 0; i < pgb_min(a.count, b.count); i++)
        if (a.launches[i].kernel != b.launches[i].kernel)
            return false;
    return a.count == b.count;
}

bool is_same(const Launch &a, const Launch &b)
{
    return memcmp(&a.blocks, &b.blocks, sizeof a.blocks) == 0 && a.threads == b.threads &&
           a.shared_bytes == b.shared_bytes && memcmp(a.bytes, b.bytes, a.used_bytes) == 0;
}

void update_nodes(Gpu &gpu, Graph &graph)
{
    for (unsigned i = 0; i < graph.count; i++) {
        if (is_same(graph.launches[i], gpu.recorded.launches[i]))
            continue;
        const NodeParameters parameters(graph.launches[i] = gpu.recorded.launches[i]);
        gpu.check(cudaGraphExecKernelNodeSetParams(graph.executable, graph.nodes[i], &parameters));
    }
}

/* Replaces `graph` with one in which each recorded launch follows the one before. */
void instantiate(Gpu &gpu, Graph &graph)
{
    pgb_cuda_destroy_graph(graph);
    graph.count = gpu.recorded.count;
    gpu.check(cudaGraphCreate(&graph.graph, 0));
    for (unsigned i = 0; i < graph.count && gpu.failure == cudaSuccess; i++) {
        const NodeParameters parameters(graph.launches[i] = gpu.recorded.launches[i]);
        gpu.check(cudaGraphAddKernelNode(&graph.nodes[i], graph.graph,
                                         i > 0 ? &graph.nodes[i - 1] : nullptr, i > 0,
                                         &parameters));
    }
    if (gpu.failure == cudaSuccess)
        gpu.check(cudaGraphInstantiate(&graph.executable, graph.graph, 0));
}

Graph &graph_of_recorded(Gpu &gpu)
{
    for (Graph &graph : gpu.graphs) {
        if (have_same_kernels(graph, gpu.recorded)) {
            update_nodes(gpu, graph);
            return graph;
        }
    }
    Graph &oldest = gpu.graphs[gpu.graphs_made++ % PGB_COUNT_OF(gpu.graphs)];
    instantiate(gpu, oldest);
    return oldest;
}

void begin_graph(pgb_backend *self)
{
    reinterpret_cast<Gpu *>(self)->is_recording = true;
}

void end_graph(pgb_backend *self)
{
    const DeviceGuard guard(self);
    Gpu &gpu = guard.gpu;
    if (gpu.failure == cudaSuccess && gpu.recorded.count > 0) {
        const Graph &graph = graph_of_recorded(gpu);
        if (gpu.failure == cudaSuccess)
            gpu.check(cudaGraphLaunch(graph.executable, gpu.queues[PGB_COMPUTE]));
    }
    gpu.is_recording = false;
    gpu.recorded.count = 0;
}

} // namespace

void Gpu::launch_recorded()
{
    for (unsigned i = 0; i < recorded.count && failure == cudaSuccess; i++) {
        const NodeParameters launch(recorded.launches[i]);
        check(cudaLaunchKernel(launch.func, launch.gridDim, launch.blockDim, launch.kernelParams,
                               launch.sharedMemBytes, queues[PGB_COMPUTE]));
    }
    recorded.count = 0;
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
