/* The gains of cuts, one in each vector lane. */

/* Returns the gains of cuts, as the bits of floats, which compare as the floats do if the cuts are
 * admissible. `squares` is the total of the left child's squared gradient sums. */
RT_INLINE vi compute_gains(vf squares, vi left_hessians, vi hessian_sum)
{
    return (vi)(squares / (v_to_float(left_hessians) * v_to_float(hessian_sum - left_hessians)));
}

/* Returns a bit for each lane whose gain is max_gain, or none if that is 0. */
RT_INLINE unsigned find_best_lanes(vi gains, int32_t max_gain)
{
    return max_gain > 0 ? m_to_bits(m_equal(gains, v_broadcast(max_gain))) : 0;
}

/* Returns the lanes in which both children have at least min_count of total_count rows. */
RT_INLINE vm test_child_counts(vi left_counts, int32_t min_count, int32_t total_count)
{
    return m_greater(left_counts, v_broadcast(min_count - 1)) &
           m_greater(v_broadcast(total_count - min_count + 1), left_counts);
}
