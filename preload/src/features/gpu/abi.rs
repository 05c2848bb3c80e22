//! The constants and layouts of CUDA and CUPTI that the recorder uses.
//!
//! The tests include this file, and compile what `CLAIMS` says of each item against NVIDIA's headers.

macro_rules! constants {
    ($($name:ident = $value:literal as $theirs:ident;)*) => {
        $(pub const $name: u32 = $value;)*

        #[cfg(test)]
        pub const CONSTANT_CLAIMS: &[(&str, u32)] = &[$((stringify!($theirs), $name)),*];
    };
}

constants! {
    SUCCESS = 0 as CUPTI_SUCCESS;
    DRIVER_SUCCESS = 0 as CUDA_SUCCESS;
    NO_MORE_RECORDS = 12 as CUPTI_ERROR_MAX_LIMIT_REACHED;
    NOT_INITIALIZED = 15 as CUPTI_ERROR_NOT_INITIALIZED;
    NO_COUNTERS_ON_PLATFORM = 28 as CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED;
    NO_COUNTERS_ON_DEVICE = 29 as CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_DEVICE;
    NO_COUNTERS_WITHOUT_PEERS = 30 as CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_ON_NON_P2P_DEVICES;
    NO_COUNTERS_WITH_MPS = 31 as CUPTI_ERROR_UM_PROFILING_NOT_SUPPORTED_WITH_MPS;
    OTHER_SUBSCRIBER = 39 as CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;

    DRIVER_DOMAIN = 1 as CUPTI_CB_DOMAIN_DRIVER_API;
    RESOURCE_DOMAIN = 3 as CUPTI_CB_DOMAIN_RESOURCE;
    STATE_DOMAIN = 6 as CUPTI_CB_DOMAIN_STATE;
    AT_ENTRY = 0 as CUPTI_API_ENTER;
    CONTEXT_ENDING = 2 as CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING;
    STREAM_CREATED = 3 as CUPTI_CBID_RESOURCE_STREAM_CREATED;
    STREAM_ENDING = 4 as CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING;
    FATAL_ERROR = 1 as CUPTI_CBID_STATE_FATAL_ERROR;

    COUNTER_ACTIVITY = 25 as CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER;
    FLUSH_COMPLETE = 0 as CUPTI_ACTIVITY_FLAG_NONE;
    FLUSH_FORCED = 1 as CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    ALL_DEVICES = 2 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES;
    BYTES_TO_DEVICE = 1 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD;
    BYTES_TO_HOST = 2 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH;
    CPU_FAULT = 3 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT;
    GPU_FAULT = 4 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT;
    BYTES_TO_PEER = 8 as CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD;

    HOST_MEMORY = 1 as CU_MEMORYTYPE_HOST;
    DEVICE_MEMORY = 2 as CU_MEMORYTYPE_DEVICE;
    ARRAY_MEMORY = 3 as CU_MEMORYTYPE_ARRAY;
    POINTER_OPERAND = 1 as CU_MEMCPY_OPERAND_TYPE_POINTER;
    ON_DEVICE = 1 as CU_MEM_LOCATION_TYPE_DEVICE;
    ON_PART_OF_DEVICE = 6 as CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
    MANAGED_ALLOCATION = 2 as CU_MEM_ALLOCATION_TYPE_MANAGED;
}

/// Declares structures. A structure that is `whole` is passed in arrays. Of the others only the start is declared.
macro_rules! layouts {
    ($($extent:ident $name:ident as $theirs:literal { $($field:ident: $type:ty $(= $member:literal)?,)* })*) => {
        $(
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub struct $name {
                $(pub $field: $type,)*
            }
        )*

        /// For each structure: NVIDIA's names for it, its size if it is whole, and the name, offset and size of each
        /// member that is read.
        #[cfg(test)]
        pub const LAYOUT_CLAIMS: &[(&str, Option<usize>, &[(&str, usize, usize)])] = &[$((
            $theirs,
            if matches!(stringify!($extent).as_bytes(), b"whole") { Some(size_of::<$name>()) } else { None },
            &[$($(($member, std::mem::offset_of!($name, $field), size_of::<$type>()),)?)*],
        )),*];
    };
}

layouts! {
    part CallbackData as "CUpti_CallbackData" {
        site: u32 = "callbackSite",
        _function: usize,
        arguments: *const u64 = "functionParams",
        result: *const u32 = "functionReturnValue",
        _symbol: usize,
        context: u64 = "context",
        _context_number: u32,
        scratch: *mut u64 = "correlationData",
    }
    part ResourceData as "CUpti_ResourceData" {
        context: u64 = "context",
        stream: u64 = "resourceHandle.stream",
    }
    part StateData as "CUpti_StateData" {
        result: u32 = "notification.result",
    }
    whole CounterConfig as "CUpti_ActivityUnifiedMemoryCounterConfig" {
        scope: u32 = "scope",
        counter: u32 = "kind",
        device: u32 = "deviceId",
        enable: u32 = "enable",
    }
    part Activity as "CUpti_Activity" {
        kind: u32 = "kind",
    }
    part CounterRecord as "CUpti_ActivityUnifiedMemoryCounter2 CUpti_ActivityUnifiedMemoryCounter3" {
        _kind: u32,
        counter: u32 = "counterKind",
        value: u64 = "value",
        start_ns: u64 = "start",
        _end_ns: u64,
        address: u64 = "address",
    }
    whole Location as "CUmemLocation" {
        kind: u32 = "type",
        id: u32 = "id",
    }
    part PhysicalProperties as "CUmemAllocationProp" {
        kind: u32 = "type",
        _handle_kinds: u32,
        location: Location = "location",
    }
    part PoolProperties as "CUmemPoolProps" {
        kind: u32 = "allocType",
        _handle_kinds: u32,
        location: Location = "location",
    }
    part Copy2d as "CUDA_MEMCPY2D" {
        from_x: u64 = "srcXInBytes",
        from_y: u64 = "srcY",
        from_kind: u32 = "srcMemoryType",
        from_host: u64 = "srcHost",
        from_device: u64 = "srcDevice",
        _from_array: u64,
        from_pitch: u64 = "srcPitch",
        to_x: u64 = "dstXInBytes",
        to_y: u64 = "dstY",
        to_kind: u32 = "dstMemoryType",
        to_host: u64 = "dstHost",
        to_device: u64 = "dstDevice",
        _to_array: u64,
        to_pitch: u64 = "dstPitch",
        width: u64 = "WidthInBytes",
        height: u64 = "Height",
    }
    part Copy3d as "CUDA_MEMCPY3D CUDA_MEMCPY3D_PEER" {
        from_x: u64 = "srcXInBytes",
        from_y: u64 = "srcY",
        from_z: u64 = "srcZ",
        _from_level: u64,
        from_kind: u32 = "srcMemoryType",
        from_host: u64 = "srcHost",
        from_device: u64 = "srcDevice",
        _from_array_and_context: [u64; 2],
        from_pitch: u64 = "srcPitch",
        from_height: u64 = "srcHeight",
        to_x: u64 = "dstXInBytes",
        to_y: u64 = "dstY",
        to_z: u64 = "dstZ",
        _to_level: u64,
        to_kind: u32 = "dstMemoryType",
        to_host: u64 = "dstHost",
        to_device: u64 = "dstDevice",
        _to_array_and_context: [u64; 2],
        to_pitch: u64 = "dstPitch",
        to_height: u64 = "dstHeight",
        width: u64 = "WidthInBytes",
        height: u64 = "Height",
        depth: u64 = "Depth",
    }
    part PeerContexts as "CUDA_MEMCPY3D_PEER" {
        _before: [u64; 8],
        from: u64 = "srcContext",
        _between: [u64; 10],
        to: u64 = "dstContext",
    }
    whole Operand as "CUmemcpy3DOperand" {
        kind: u32 = "type",
        address: u64 = "op.ptr.ptr",
        pitch: u64 = "op.ptr.rowLength",
        height: u64 = "op.ptr.layerHeight",
        _hint: u64,
    }
    whole BatchedCopy as "CUDA_MEMCPY3D_BATCH_OP" {
        from: Operand = "src",
        to: Operand = "dst",
        width: u64 = "extent.width",
        height: u64 = "extent.height",
        depth: u64 = "extent.depth",
        _order_and_flags: u64,
    }
}

/// The meaning of a function of the driver. The table below names the arguments that each passes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// The driver is ready by the time of this call, or of its return.
    Begin,
    /// The call may destroy a context.
    End,
    Allocate,
    AllocatePitched,
    AllocateManaged,
    AllocatePinned,
    AllocateInStream,
    AllocateFromPool,
    Free,
    CreatePool,
    GetDevicePool,
    GetPool,
    DestroyPool,
    CreatePhysical,
    RetainPhysical,
    ReleasePhysical,
    Map,
    Unmap,
    CreateArray,
    BeginCapture,
    EndCapture,
    AddAllocationNode,
    Copy(CopyForm),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyForm {
    ToDevice,
    ToHost,
    OnDevice,
    ToArray,
    FromArray,
    Unified,
    Peer,
    Flat,
    Deep,
    DeepPeer,
    Batch,
    DeepBatch,
    DeepBatchOfOne,
    /// A node that is added to a graph, and copies at each launch.
    Node,
}

/// Declares the driver's functions. Each line has a meaning, the leading arguments with a word each (or `/ 4`, the half
/// of one), and callback ids.
macro_rules! calls {
    (@size) => { 8 };
    (@size $size:literal) => { $size };
    ($($call:expr, [$($argument:ident $(/ $size:literal)?),*]: $($function:ident = $id:literal),+;)*) => {
        pub const CALL_IDS: &[u32] = &[$($($id,)+)*];

        pub fn call_of(id: u32) -> Option<Call> {
            use {Call::*, CopyForm::*};
            match id {
                $($($id)|+ => Some($call),)*
                _ => None,
            }
        }

        /// The functions with their ids, and the names and sizes of their leading arguments.
        #[cfg(test)]
        pub const CALL_CLAIMS: &[(&[(&str, u32)], &[(&str, usize)])] = &[$((
            &[$((stringify!($function), $id)),+],
            &[$((stringify!($argument), calls!(@size $($size)?))),*],
        )),*];
    };
}

/// Every CUPTI for CUDA 12 or later knows the calls up to this one.
pub const LAST_REQUIRED_CALL: u32 = 645;

calls! {
    Begin, []: cuInit = 1, cuDevicePrimaryCtxRetain = 386, cuCtxCreate_v2 = 235, cuCtxCreate_v3 = 645,
        cuCtxCreate_v4 = 757;
    End, []: cuCtxDestroy_v2 = 322, cuDevicePrimaryCtxRelease = 387, cuDevicePrimaryCtxRelease_v2 = 544,
        cuDevicePrimaryCtxReset = 389, cuDevicePrimaryCtxReset_v2 = 545;

    Allocate, [dptr, bytesize]: cuMemAlloc_v2 = 243;
    AllocatePitched, [dptr, pPitch, WidthInBytes, Height]: cuMemAllocPitch_v2 = 244;
    AllocateManaged, [dptr, bytesize]: cuMemAllocManaged = 371;
    AllocatePinned, [pp, bytesize]: cuMemAllocHost_v2 = 294, cuMemHostAlloc = 39;
    AllocateInStream, [dptr, bytesize, hStream]: cuMemAllocAsync = 598, cuMemAllocAsync_ptsz = 599;
    AllocateFromPool, [dptr, bytesize, pool, hStream]: cuMemAllocFromPoolAsync = 611,
        cuMemAllocFromPoolAsync_ptsz = 612;
    Free, [dptr]: cuMemFree_v2 = 245, cuMemFreeAsync = 600, cuMemFreeAsync_ptsz = 601;
    Free, [p]: cuMemFreeHost = 38;

    CreatePool, [pool, poolProps]: cuMemPoolCreate = 607;
    GetDevicePool, [pool_out, dev / 4]: cuDeviceGetDefaultMemPool = 606;
    GetDevicePool, [pool, dev / 4]: cuDeviceGetMemPool = 610;
    GetPool, [pool_out, location, type / 4]: cuMemGetDefaultMemPool = 801;
    GetPool, [pool, location, type / 4]: cuMemGetMemPool = 802;
    DestroyPool, [pool]: cuMemPoolDestroy = 608;

    CreatePhysical, [handle, size, prop]: cuMemCreate = 549;
    RetainPhysical, [handle]: cuMemRetainAllocationHandle = 565;
    ReleasePhysical, [handle]: cuMemRelease = 550;
    Map, [ptr, size, offset, handle]: cuMemMap = 551;
    Unmap, [ptr, size]: cuMemUnmap = 552;

    CreateArray, []: cuArrayCreate_v2 = 272, cuArray3DCreate_v2 = 274, cuMipmappedArrayCreate = 347;
    BeginCapture, []: cuStreamBeginCapture_v2 = 539, cuStreamBeginCapture_v2_ptsz = 540,
        cuStreamBeginCaptureToGraph = 720, cuStreamBeginCaptureToGraph_ptsz = 721;
    EndCapture, []: cuStreamEndCapture = 497, cuStreamEndCapture_ptsz = 498;
    AddAllocationNode, []: cuGraphAddMemAllocNode = 638;
    Copy(Node), [phGraphNode, hGraph, dependencies, numDependencies, copyParams]: cuGraphAddMemcpyNode = 504;

    Copy(ToDevice), [dstDevice, srcHost, ByteCount]: cuMemcpyHtoD_v2 = 276, cuMemcpyHtoD_v2_ptds = 397,
        cuMemcpyHtoDAsync_v2 = 277, cuMemcpyHtoDAsync_v2_ptsz = 421;
    Copy(ToHost), [dstHost, srcDevice, ByteCount]: cuMemcpyDtoH_v2 = 278, cuMemcpyDtoH_v2_ptds = 398,
        cuMemcpyDtoHAsync_v2 = 279, cuMemcpyDtoHAsync_v2_ptsz = 422;
    Copy(OnDevice), [dstDevice, srcDevice, ByteCount]: cuMemcpyDtoD_v2 = 280, cuMemcpyDtoD_v2_ptds = 399,
        cuMemcpyDtoDAsync_v2 = 281, cuMemcpyDtoDAsync_v2_ptsz = 423;
    Copy(ToArray), [dstArray, dstOffset, srcHost, ByteCount]: cuMemcpyHtoA_v2 = 292, cuMemcpyHtoA_v2_ptds = 402,
        cuMemcpyHtoAAsync_v2 = 293, cuMemcpyHtoAAsync_v2_ptsz = 419;
    Copy(FromArray), [dstHost, srcArray, srcOffset, ByteCount]: cuMemcpyAtoH_v2 = 282, cuMemcpyAtoH_v2_ptds = 403,
        cuMemcpyAtoHAsync_v2 = 283, cuMemcpyAtoHAsync_v2_ptsz = 420;
    Copy(Unified), [dst, src, ByteCount]: cuMemcpy = 305, cuMemcpy_ptds = 408, cuMemcpyAsync = 306,
        cuMemcpyAsync_ptsz = 418;
    Copy(Unified), [dst, src, size]: cuMemcpyWithAttributesAsync = 837, cuMemcpyWithAttributesAsync_ptsz = 838;
    Copy(Peer), [dstDevice, dstContext, srcDevice, srcContext, ByteCount]: cuMemcpyPeer = 318, cuMemcpyPeer_ptds = 409,
        cuMemcpyPeerAsync = 319, cuMemcpyPeerAsync_ptsz = 426;
    Copy(Flat), [pCopy]: cuMemcpy2D_v2 = 287, cuMemcpy2D_v2_ptds = 405, cuMemcpy2DUnaligned_v2 = 288,
        cuMemcpy2DUnaligned_v2_ptds = 406, cuMemcpy2DAsync_v2 = 289, cuMemcpy2DAsync_v2_ptsz = 424;
    Copy(Deep), [pCopy]: cuMemcpy3D_v2 = 290, cuMemcpy3D_v2_ptds = 407, cuMemcpy3DAsync_v2 = 291,
        cuMemcpy3DAsync_v2_ptsz = 425;
    Copy(DeepPeer), [pCopy]: cuMemcpy3DPeer = 320, cuMemcpy3DPeer_ptds = 410, cuMemcpy3DPeerAsync = 321,
        cuMemcpy3DPeerAsync_ptsz = 427;
    Copy(Batch), [dsts, srcs, sizes, count]: cuMemcpyBatchAsync = 776, cuMemcpyBatchAsync_ptsz = 777,
        cuMemcpyBatchAsync_v2 = 796, cuMemcpyBatchAsync_v2_ptsz = 797;
    Copy(DeepBatch), [numOps, opList]: cuMemcpy3DBatchAsync = 778, cuMemcpy3DBatchAsync_ptsz = 779,
        cuMemcpy3DBatchAsync_v2 = 798, cuMemcpy3DBatchAsync_v2_ptsz = 799;
    Copy(DeepBatchOfOne), [op]: cuMemcpy3DWithAttributesAsync = 839, cuMemcpy3DWithAttributesAsync_ptsz = 840;
}

/// The arguments of a call, for as long as its callback runs.
#[derive(Clone, Copy)]
pub struct Arguments(pub *const u64);

impl Arguments {
    /// # Safety
    /// The table gives the call an argument of this type at this position.
    pub unsafe fn get<T>(self, position: usize) -> T {
        // SAFETY: by the caller.
        unsafe { self.0.add(position).cast::<T>().read() }
    }

    /// # Safety
    /// That argument points to more than `index` items, as a call that has succeeded shows.
    pub unsafe fn item<T>(self, position: usize, index: usize) -> T {
        // SAFETY: by the caller.
        unsafe { self.get::<*const T>(position).add(index).read_unaligned() }
    }
}
