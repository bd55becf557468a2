/* sysid2c_cortex_m.h: multiple-register FPU loads and stores (VLDM, VSTM), which compilers do not
 * generate. The arithmetic, and its order, are those of the plain C.
 */
#ifndef SYSID2C_CORTEX_M_H
#define SYSID2C_CORTEX_M_H

/* SYSID2C_SWEEP4 and SYSID2C_SWEEP8 process four or eight taps of a fused LMS pass, with the same
 * result as the portable loop in the model. Both pointers advance. `newer` is the first tap's
 * sample, and `middle` receives the sample of the tap half way through the block.
 * The FIRST forms start the sum; the others add to it.
 */
#define SYSID2C_HAS_SWEEP 1
#define SYSID2C_ADD_FIRST "vadd.f32 %[total], %[total], s5\n\t"
#define SYSID2C_SWEEP4_FIRST(...) SYSID2C_SWEEP4_AS("%[total]", "", "=&t", __VA_ARGS__)
#define SYSID2C_SWEEP8_FIRST(...) SYSID2C_SWEEP8_AS("%[total]", "", "=&t", __VA_ARGS__)
#define SYSID2C_SWEEP4(...) SYSID2C_SWEEP4_AS("s5", SYSID2C_ADD_FIRST, "+&t", __VA_ARGS__)
#define SYSID2C_SWEEP8(...) SYSID2C_SWEEP8_AS("s5", SYSID2C_ADD_FIRST, "+&t", __VA_ARGS__)

/* t[i] += gain * x[i + 1], then total += t[i] * x[i]. No result is used by the next instruction. */
#define SYSID2C_TAPS(t0, t1, t2, t3, x0, x1, x2, x3, x4, first_to, add_first, between)          \
    "vmul.f32 s5, s4, " #x1 "\n\t"                                                              \
    "vmul.f32 s6, s4, " #x2 "\n\t"                                                              \
    "vadd.f32 " #t0 ", " #t0 ", s5\n\t"                                                         \
    "vmul.f32 s5, s4, " #x3 "\n\t"                                                              \
    "vadd.f32 " #t1 ", " #t1 ", s6\n\t"                                                         \
    "vmul.f32 s6, s4, " #x4 "\n\t"                                                              \
    "vadd.f32 " #t2 ", " #t2 ", s5\n\t"                                                         \
    "vmul.f32 " first_to ", " #t0 ", " #x0 "\n\t"                                               \
    "vadd.f32 " #t3 ", " #t3 ", s6\n\t"                                                         \
    "vmul.f32 s6, " #t1 ", " #x1 "\n\t"                                                         \
    add_first                                                                                   \
    "vmul.f32 s5, " #t2 ", " #x2 "\n\t"                                                         \
    "vadd.f32 %[total], %[total], s6\n\t"                                                       \
    "vmul.f32 s6, " #t3 ", " #x3 "\n\t"                                                         \
    "vadd.f32 %[total], %[total], s5\n\t"                                                       \
    between                                                                                     \
    "vadd.f32 %[total], %[total], s6\n\t"

#define SYSID2C_SWEEP4_AS(first_to, add_first, use, theta, samples, gain, newer, middle, sum)   \
    do {                                                                                        \
        register float gain_ __asm__("s4") = (gain);                                            \
        register float newer_ __asm__("s11") = (newer);                                         \
        register float middle_ __asm__("s13");                                                  \
        register float older_ __asm__("s15");                                                   \
        __asm__ volatile(                                                                       \
            "vldmia %[x], {s12-s15}\n\t"                                                        \
            "vldmia %[t], {s7-s10}\n\t"                                                         \
            SYSID2C_TAPS(s7, s8, s9, s10, s11, s12, s13, s14, s15, first_to, add_first,         \
                         "vstmia %[t]!, {s7-s10}\n\t")                                          \
            "vstmia %[x]!, {s11-s14}"                                                           \
            : [t] "+r"(theta), [x] "+r"(samples), [total] use(sum), "=&t"(middle_), "=&t"(older_) \
            : "t"(gain_), "t"(newer_)                                                           \
            : "s5", "s6", "s7", "s8", "s9", "s10", "s12", "s14", "memory");                     \
        (middle) = middle_;                                                                     \
        (newer) = older_;                                                                       \
    } while (0)

#define SYSID2C_SWEEP8_AS(first_to, add_first, use, theta, samples, gain, newer, middle, sum)   \
    do {                                                                                        \
        register float gain_ __asm__("s4") = (gain);                                            \
        register float newer_ __asm__("s7") = (newer);                                          \
        register float middle_ __asm__("s11");                                                  \
        register float older_ __asm__("s15");                                                   \
        __asm__ volatile(                                                                       \
            "vldmia %[x], {s8-s15}\n\t"                                                         \
            "vldmia %[t], {s16-s23}\n\t"                                                        \
            SYSID2C_TAPS(s16, s17, s18, s19, s7, s8, s9, s10, s11, first_to, add_first,         \
                         "vstmia %[x]!, {s7-s14}\n\t")                                          \
            SYSID2C_TAPS(s20, s21, s22, s23, s11, s12, s13, s14, s15, "s5", SYSID2C_ADD_FIRST,  \
                         "vstmia %[t]!, {s16-s23}\n\t")                                         \
            : [t] "+r"(theta), [x] "+r"(samples), [total] use(sum), "=&t"(middle_), "=&t"(older_) \
            : "t"(gain_), "t"(newer_)                                                           \
            : "s5", "s6", "s8", "s9", "s10", "s12", "s13", "s14", "s16", "s17", "s18", "s19",   \
              "s20", "s21", "s22", "s23", "memory");                                            \
        (middle) = middle_;                                                                     \
        (newer) = older_;                                                                       \
    } while (0)

/* SYSID2C_LOAD_ROW and SYSID2C_STORE_ROW copy `count` floats, at most 16,
 * between memory and a local array. With GCC and a constant count, the copy is one instruction
 * and the array stays in consecutive registers.
 */
#if !defined(__clang__) && __GNUC__ >= 8 && defined(__OPTIMIZE__)
#define SYSID2C_ROW2(EACH) EACH(0, 16) EACH(1, 17)
#define SYSID2C_ROW3(EACH) SYSID2C_ROW2(EACH) EACH(2, 18)
#define SYSID2C_ROW4(EACH) SYSID2C_ROW3(EACH) EACH(3, 19)
#define SYSID2C_ROW5(EACH) SYSID2C_ROW4(EACH) EACH(4, 20)
#define SYSID2C_ROW6(EACH) SYSID2C_ROW5(EACH) EACH(5, 21)
#define SYSID2C_ROW7(EACH) SYSID2C_ROW6(EACH) EACH(6, 22)
#define SYSID2C_ROW8(EACH) SYSID2C_ROW7(EACH) EACH(7, 23)
#define SYSID2C_ROW9(EACH) SYSID2C_ROW8(EACH) EACH(8, 24)
#define SYSID2C_ROW10(EACH) SYSID2C_ROW9(EACH) EACH(9, 25)
#define SYSID2C_ROW11(EACH) SYSID2C_ROW10(EACH) EACH(10, 26)
#define SYSID2C_ROW12(EACH) SYSID2C_ROW11(EACH) EACH(11, 27)
#define SYSID2C_ROW13(EACH) SYSID2C_ROW12(EACH) EACH(12, 28)
#define SYSID2C_ROW14(EACH) SYSID2C_ROW13(EACH) EACH(13, 29)
#define SYSID2C_ROW15(EACH) SYSID2C_ROW14(EACH) EACH(14, 30)
#define SYSID2C_ROW16(EACH) SYSID2C_ROW15(EACH) EACH(15, 31)
#define SYSID2C_PIN(i, s) register float r##i##_ __asm__("s" #s);
#define SYSID2C_PIN_TO(i, s) register float r##i##_ __asm__("s" #s) = local_[i];
#define SYSID2C_KEEP(i, s) local_[i] = r##i##_;
#define SYSID2C_OUT(i, s) , "=t"(r##i##_)
#define SYSID2C_IN(i, s) , "t"(r##i##_)
#define SYSID2C_CELLS(type, n) (*(type(*)[n])(__UINTPTR_TYPE__)memory_)
#define SYSID2C_LOAD_CASE(n, last)                                                              \
    case n: {                                                                                   \
        unsigned unused_;                                                                       \
        SYSID2C_ROW##n(SYSID2C_PIN)                                                             \
        __asm__ volatile("vldmia %[p], {s16-s" #last "}"                                        \
                         : "=X"(unused_) SYSID2C_ROW##n(SYSID2C_OUT)                            \
                         : [p] "r"(memory_), "m"(SYSID2C_CELLS(const float, n)));               \
        SYSID2C_ROW##n(SYSID2C_KEEP)                                                            \
    } break;
#define SYSID2C_STORE_CASE(n, last)                                                             \
    case n: {                                                                                   \
        SYSID2C_ROW##n(SYSID2C_PIN_TO)                                                          \
        __asm__ volatile("vstmia %[p], {s16-s" #last "}"                                        \
                         : "=m"(SYSID2C_CELLS(float, n))                                        \
                         : [p] "r"(memory_) SYSID2C_ROW##n(SYSID2C_IN));                        \
    } break;
#define SYSID2C_MOVE_ROW(CASE, otherwise, type, local, memory, count)                           \
    do {                                                                                        \
        float *const local_ = (local);                                                          \
        type *const memory_ = (memory);                                                         \
        switch (__builtin_constant_p(count) ? (count) : 0u) {                                   \
            CASE(2, 17) CASE(3, 18) CASE(4, 19) CASE(5, 20) CASE(6, 21)                         \
            CASE(7, 22) CASE(8, 23) CASE(9, 24) CASE(10, 25) CASE(11, 26)                       \
            CASE(12, 27) CASE(13, 28) CASE(14, 29) CASE(15, 30) CASE(16, 31)                    \
        default:                                                                                \
            otherwise;                                                                          \
        }                                                                                       \
    } while (0)
#define SYSID2C_LOAD_ROW(local, memory, count) \
    SYSID2C_MOVE_ROW(SYSID2C_LOAD_CASE, SYSID2C_COPY(local_, memory_, count), const float, local, memory, count)
#define SYSID2C_STORE_ROW(local, memory, count) \
    SYSID2C_MOVE_ROW(SYSID2C_STORE_CASE, SYSID2C_COPY(memory_, local_, count), float, local, memory, count)
/* Forces `value` into a register at this point. GCC would defer its computation, or reload it. */
#define SYSID2C_KEEP_IN_REGISTER(value) __asm__ volatile("" : "+t"(value))
#endif

#endif /* SYSID2C_CORTEX_M_H */
/* sysid2c:file checksum=3341b8c55991a81a */
